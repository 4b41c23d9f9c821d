// What an `Updater` runs: one shape, an exec in pieces, or an exec in pieces that has been joined.

#include "exec/updater.hpp"

namespace cudag::detail {

Updater::~Updater() {
  if (!backend_.idle()) retire_all();
}

void Updater::retire_all() noexcept {
  set_cache_size(0);
  stop_running();
}

void Updater::run(std::unique_ptr<WholeExec> shape) noexcept {
  stop_running();
  running_ = std::move(shape);
  running_program_ = &running_->program;
}

void Updater::run(std::unique_ptr<ExecInPieces> exec) noexcept {
  stop_running();
  in_pieces_ = std::move(exec);
}

void Updater::stop_running() noexcept {
  drop_joined();
  const std::size_t nodes = running_ ? running_->program.nodes.size() : in_pieces_ ? in_pieces_->size() : 0;
  if (running_) keep_in(cache_, std::move(running_), nodes, backend_);
  if (in_pieces_) keep_in(cache_, std::move(in_pieces_), nodes, backend_);
}

void Updater::drop_joined() noexcept {
  if (joined_) backend_.retire(std::move(joined_));
}

void Updater::let_go() noexcept {
  drop_joined();
  if (running_ && !running_->put_aside(backend_)) backend_.retire(std::move(running_));
  if (in_pieces_ && !in_pieces_->put_aside(backend_)) backend_.retire(std::move(in_pieces_));
}

void Updater::forget_operands() noexcept {
  drop_joined();
  if (running_) running_->program.stripped = true;
  if (!in_pieces_) return;
  for (const auto& piece : in_pieces_->pieces) piece->program.stripped = true;
}

bool Updater::damaged() const noexcept {
  return in_pieces_ ? in_pieces_->damaged() : running_ && running_->damaged;
}

std::span<const Program* const> Updater::programs() const noexcept {
  if (in_pieces_) return in_pieces_->programs;
  return {&running_program_, running_ ? 1U : 0U};
}

WholeExec* Updater::whole() const {
  if (!in_pieces_) return running_.get();
  const std::scoped_lock lock{joining_};
  if (!joined_) {
    auto shape = std::make_unique<WholeExec>();
    join(*in_pieces_, shape->program);
    joined_ = std::move(shape);
  }
  return joined_.get();
}

const Program* Updater::program() const { return empty() ? nullptr : &whole()->program; }

const Instance* Updater::instance() const {
  if (!in_pieces_) return running_ ? running_->instance.get() : nullptr;
  WholeExec& shape = *whole();
  const std::scoped_lock lock{joining_};
  if (!shape.instance) {
    const Entered entered{backend_};
    shape.instance = backend_.instantiate(shape.program);
    shape.damaged = false;
  }
  return shape.instance.get();
}

WholeExec* Updater::launched_whole() const noexcept {
  return joined_ && joined_->instance ? joined_.get() : running_.get();
}

void Updater::launch(const Stream& stream) {
  launch_what_runs(stream);
  cache_.release_pushed_out();
}

void Updater::launch_what_runs(const Stream& stream) {
  if (WholeExec* shape = launched_whole()) return backend_.launch(shape->repaired(backend_), stream);
  if (!in_pieces_ || in_pieces_->pieces.empty()) return backend_.launch(nullptr, stream);
  instances_.clear();
  for (const auto& piece : in_pieces_->pieces) instances_.push_back(piece->repaired(backend_));
  backend_.launch_in_sequence(instances_, stream);
}

void Updater::upload(const Stream& stream) {
  if (WholeExec* shape = launched_whole()) return backend_.upload(shape->repaired(backend_), stream);
  if (!in_pieces_ || in_pieces_->pieces.empty()) return backend_.upload(nullptr, stream);
  for (const auto& piece : in_pieces_->pieces) backend_.upload(piece->repaired(backend_), stream);
}

}  // namespace cudag::detail
