#pragma once

#include <cudag/buffer_view.hpp>
#include <cudag/node.hpp>
#include <cudag/value_at.hpp>
#include <utility>

namespace cudag {

struct RepeatOptions {
  /// How many passes an exec lays out one after another between two tests of the count. More are faster to
  /// run and slower to instantiate and update. The result is the same.
  std::size_t unroll = 1;

  friend bool operator==(const RepeatOptions&, const RepeatOptions&) = default;
};

/// Runs its body a number of times. The body holds what that of a `WhileNode` can.
class CUDAG_API RepeatNode : public detail::TypedNode<RepeatNode, NodeKind::repeat> {
 public:
  using TypedNode::TypedNode;

  [[nodiscard]] GraphDef body() const;

  /// For the nodes of the body: the number of the pass, from 0.
  [[nodiscard]] ValueAt<unsigned> index() const;

  /// For the nodes of the body: `a` and `b` on even passes, and `b` and `a` on odd ones.
  template <detail::BufferLike First, detail::BufferLike Second,
            class Value = typename detail::Binder<First>::Element>
    requires std::is_same_v<Value, typename detail::Binder<Second>::Element>
  [[nodiscard]] std::pair<BufferView<Value>, BufferView<Value>> alternate(const First& a,
                                                                          const Second& b) const {
    return {BufferView<Value>{by_pass(both(a, b))}, BufferView<Value>{by_pass(both(b, a))}};
  }

  /// Throws `Errc::bad_argument` if the count is read when the node starts.
  [[nodiscard]] std::size_t count() const;
  template <detail::CountLike Number>
  void set_count(const Number& n) const {
    replace_count(detail::count_op(n));
  }

  [[nodiscard]] RepeatOptions options() const;
  void set_options(const RepeatOptions& options) const;

 private:
  template <class Even, class Odd>
  static detail::Op both(const Even& even, const Odd& odd) {
    detail::Op call = detail::view_call(even);
    detail::Binder<Odd>::bind_region(call, detail::view_site(offsetof(detail::ViewFields, other)), odd);
    return call;
  }

  [[nodiscard]] detail::ResourcePtr by_pass(detail::Op&& call) const;
  void replace_count(const detail::Op& count) const;
};

}  // namespace cudag
