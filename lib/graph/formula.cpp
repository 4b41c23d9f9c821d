#include "graph/formula.hpp"

#include <cudag/pack.hpp>
#include <list>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "support/fail.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

using Numbers = std::vector<std::byte>;

/// Caches a formula's latest results. Nodes that take successive terms of one chain then
/// share its evaluation.
class RecentResults {
 public:
  [[nodiscard]] bool find(std::span<const std::byte> inputs, std::byte* result) const {
    const std::scoped_lock lock{mutex_};
    const auto found = std::ranges::find_if(
        entries_, [&](const Entry& entry) { return std::ranges::equal(entry.inputs, inputs); });
    if (found == entries_.end()) return false;
    std::ranges::copy(found->result, result);
    entries_.splice(entries_.begin(), entries_, found);
    return true;
  }

  void add(std::span<const std::byte> inputs, std::span<const std::byte> result) const {
    const std::scoped_lock lock{mutex_};
    entries_.push_front({{inputs.begin(), inputs.end()}, {result.begin(), result.end()}});
    if (entries_.size() > threshold::formula_results) entries_.pop_back();
  }

 private:
  struct Entry {
    Numbers inputs;
    Numbers result;
  };

  mutable std::mutex mutex_;
  mutable std::list<Entry> entries_;
};

/// Owns the packs of a formula. If they own further formulas, those are released in a loop.
class FormulaTerms {
 public:
  explicit FormulaTerms(ResourcePtr root) : kept_{std::move(root)} {}
  FormulaTerms(const FormulaTerms&) = delete;
  FormulaTerms& operator=(const FormulaTerms&) = delete;

  ~FormulaTerms() {
    thread_local std::list<ResourcePtr>* releasing = nullptr;
    if (releasing != nullptr) {
      releasing->splice(releasing->end(), kept_);
      return;
    }
    releasing = &kept_;
    for (; !kept_.empty(); kept_.pop_front()) kept_.front().reset();
    releasing = nullptr;
  }

 private:
  std::list<ResourcePtr> kept_;
};

class Formula final : public PackRoutine {
 public:
  /// Flattens the arithmetic at `root`, and binds the formula's inputs as the arguments of `call`.
  Formula(const ResourcePtr& root, Op& call) : owned_{root} {
    purpose = Purpose::formula;
    result_bytes = as<PackRoutine>(as<PackSource>(root).call.subject).result_bytes;
    Places places;
    add_term(as<PackSource>(root), places, call);
    parameters = inputs_;
    call.fields.resize(input_bytes_);
  }

  void evaluate(const Work& arguments, std::byte* result) const override {
    if (recent_.find({arguments.fields, input_bytes_}, result)) return;
    std::vector<Evaluation> open;
    open.push_back(begin({arguments.fields, arguments.fields + input_bytes_}, result));
    while (!open.empty()) {
      Evaluation& latest = open.back();
      if (latest.next == latest.formula->terms_.size()) {
        latest.formula->finish(latest);
        open.pop_back();
        continue;
      }
      const Term& term = latest.formula->terms_[latest.next++];
      Numbers fields = fields_of(term, latest);
      std::byte* out = &latest.results[term.result];
      const auto& routine = as<PackRoutine>(term.call->subject);
      if (routine.purpose != Purpose::formula) {
        routine.evaluate({term.call, fields.data()}, out);
      } else if (const auto& inner = static_cast<const Formula&>(routine); !inner.recent_.find(fields, out)) {
        open.push_back(inner.begin(std::move(fields), out));
      }
    }
  }

 private:
  /// Where a number lies: among the formula's inputs, or among the results of its terms.
  struct Place {
    bool is_input;
    std::size_t offset;
  };
  using Places = std::unordered_map<const Resource*, Place>;

  struct Term {
    const Op* call;
    std::vector<Place> operands;  // One for each binding of `call`.
    std::size_t result;
  };

  struct Evaluation {
    const Formula* formula;
    Numbers inputs;
    Numbers results;
    std::byte* out;
    std::size_t next = 0;
  };

  static bool is_term(const ResourcePtr& source) noexcept {
    return source->sort() == Sort::pack && (as<PackSource>(source).purpose() == Purpose::arithmetic ||
                                            as<PackSource>(source).purpose() == Purpose::formula);
  }

  static Numbers fields_of(const Term& term, const Evaluation& evaluation) {
    const Op& call = *term.call;
    Numbers fields{call.fields.begin(), call.fields.end()};
    for (std::size_t i = 0; i < term.operands.size(); ++i) {
      const Numbers& from = term.operands[i].is_input ? evaluation.inputs : evaluation.results;
      const Binding& binding = call.bindings[i];
      std::memcpy(&fields[binding.position], &from[term.operands[i].offset],
                  as<Routine>(call.subject).parameters[binding.argument].size);
    }
    return fields;
  }

  Place add_input(const ResourcePtr& source, Parameter type, Op& call) {
    if (inputs_.size() == max_pack_params) {
      fail(Errc::unsupported, "arithmetic can follow ", max_pack_params,
           " different Params at most: compute the value on the host, and set one Param to it");
    }
    type.offset = static_cast<std::uint32_t>(std::exchange(input_bytes_, input_bytes_ + type.size));
    bind_value(call, {type.offset, static_cast<std::uint16_t>(inputs_.size())}, source);
    inputs_.push_back(type);
    return {true, type.offset};
  }

  /// An inner formula counts as one term and is not expanded, so this recursion is shallow.
  Place add_term(const PackSource& pack, Places& places, Op& call) {
    const auto& routine = as<PackRoutine>(pack.call.subject);
    std::vector<Place> operands;
    operands.reserve(pack.call.bindings.size());
    for (const Binding& binding : pack.call.bindings) {
      const ResourcePtr& source = binding.source;
      if (!places.contains(source.get())) {
        const Place place = is_term(source) ? add_term(as<PackSource>(source), places, call)
                                            : add_input(source, routine.parameters[binding.argument], call);
        places.emplace(source.get(), place);
      }
      operands.push_back(places.at(source.get()));
    }
    terms_.push_back(
        {&pack.call, std::move(operands), std::exchange(term_bytes_, term_bytes_ + routine.result_bytes)});
    return {false, terms_.back().result};
  }

  [[nodiscard]] Evaluation begin(Numbers inputs, std::byte* out) const {
    return {this, std::move(inputs), Numbers(term_bytes_), out};
  }

  void finish(const Evaluation& evaluation) const {
    const std::span result = std::span{evaluation.results}.last(result_bytes);
    std::ranges::copy(result, evaluation.out);
    recent_.add(evaluation.inputs, result);
  }

  FormulaTerms owned_;
  std::vector<Parameter> inputs_;
  std::vector<Term> terms_;  // Each term comes after its operands.
  std::size_t input_bytes_ = 0;
  std::size_t term_bytes_ = 0;
  RecentResults recent_;
};

}  // namespace

std::shared_ptr<const PackSource> as_formula(const ResourcePtr& arithmetic) {
  Op call;
  call.subject = std::make_shared<Formula>(arithmetic, call);
  return std::make_shared<PackSource>(std::move(call));
}

}  // namespace cudag::detail
