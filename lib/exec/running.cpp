// What an `Updater` runs: one shape, a row, or a row that has been joined.

#include "exec/updater.hpp"

namespace cudag::detail {

Updater::~Updater() {
  if (!backend_.idle()) retire_all();
}

void Updater::retire_all() noexcept {
  set_cache_size(0);
  stop_running();
}

void Updater::run(std::unique_ptr<Shape> shape) noexcept {
  stop_running();
  running_ = std::move(shape);
  running_program_ = &running_->program;
}

void Updater::run(std::unique_ptr<Row> row) noexcept {
  stop_running();
  row_ = std::move(row);
}

void Updater::stop_running() noexcept {
  drop_joined();
  const std::size_t nodes = running_ ? running_->program.steps.size() : row_ ? row_->size() : 0;
  if (running_) keep_in(cache_, std::move(running_), nodes, backend_);
  if (row_) keep_in(cache_, std::move(row_), nodes, backend_);
}

void Updater::drop_joined() noexcept {
  if (joined_) backend_.retire(std::move(joined_));
}

void Updater::let_go() noexcept {
  drop_joined();
  if (running_ && !running_->put_aside(backend_)) backend_.retire(std::move(running_));
  if (row_ && !row_->put_aside(backend_)) backend_.retire(std::move(row_));
}

void Updater::forget_operands() noexcept {
  drop_joined();
  if (running_) running_->program.stripped = true;
  if (!row_) return;
  for (const auto& piece : row_->pieces) piece->program.stripped = true;
}

bool Updater::damaged() const noexcept { return row_ ? row_->damaged() : running_ && running_->damaged; }

std::span<const Program* const> Updater::programs() const noexcept {
  if (row_) return row_->programs;
  return {&running_program_, running_ ? 1U : 0U};
}

Shape* Updater::whole() const {
  if (!row_) return running_.get();
  const std::scoped_lock lock{joining_};
  if (!joined_) {
    auto shape = std::make_unique<Shape>();
    join(*row_, shape->program);
    joined_ = std::move(shape);
  }
  return joined_.get();
}

const Program* Updater::program() const { return empty() ? nullptr : &whole()->program; }

const Instance* Updater::instance() const {
  if (!row_) return running_ ? running_->instance.get() : nullptr;
  Shape& shape = *whole();
  const std::scoped_lock lock{joining_};
  if (!shape.instance) {
    const Entered entered{backend_};
    shape.instance = backend_.instantiate(shape.program);
    shape.damaged = false;
  }
  return shape.instance.get();
}

Shape* Updater::launched_whole() const noexcept {
  return joined_ && joined_->instance ? joined_.get() : running_.get();
}

void Updater::launch(const Stream& stream) {
  launch_what_runs(stream);
  cache_.release_pushed_out();
}

void Updater::launch_what_runs(const Stream& stream) {
  if (Shape* shape = launched_whole()) return backend_.launch(shape->repaired(backend_), stream);
  if (!row_ || row_->pieces.empty()) return backend_.launch(nullptr, stream);
  instances_.clear();
  for (const auto& piece : row_->pieces) instances_.push_back(piece->repaired(backend_));
  backend_.launch_row(instances_, stream);
}

void Updater::upload(const Stream& stream) {
  if (Shape* shape = launched_whole()) return backend_.upload(shape->repaired(backend_), stream);
  if (!row_ || row_->pieces.empty()) return backend_.upload(nullptr, stream);
  for (const auto& piece : row_->pieces) backend_.upload(piece->repaired(backend_), stream);
}

}  // namespace cudag::detail
