#pragma once

#include <cudag/detail/node_fields.hpp>
#include <cudag/detail/operand.hpp>
#include <cudag/location.hpp>
#include <cudag/pitched.hpp>

namespace cudag {

/// An operand of a node, as it is now.
struct OperandInfo {
  const std::byte* data = nullptr;    ///< Null for a graph buffer, whose address only an exec knows.
  std::size_t bytes = 0;              ///< How many the node touches.
  std::optional<PitchedShape> shape;  ///< In bytes, for a pitched operand.
};

/// When a `WaitValueNode` lets its successors start.
enum class WaitUntil : unsigned char {
  at_least,  ///< The word minus the value, as a signed number, is not negative.
  equal,
  any_bit,    ///< The word and the value share a set bit.
  any_clear,  ///< Some bit is clear in both.
};

namespace detail {

CUDAG_API OperandInfo get_operand(const Node& node, Site site);

/// `operand` holds one region at position 0. `element` is checked where the node knows its own.
CUDAG_API void set_operand(const Node& node, Site site, const Op& operand, const Parameter& element);
CUDAG_API void set_operands(const Node& node, Op&& op);
CUDAG_API void set_value(const Node& node, const Argument& value);
CUDAG_API void get_value(const Node& node, const Parameter& type, std::byte* out);

/// Records the element type of a copy, fill or memory operation, which its setters check.
template <class Value>
class ElementType final : public Routine {
 public:
  ElementType() { parameters = Signature<Value>::parameters; }
};

template <class Given>
ResourcePtr element_type() {
  static const auto& type = *new ElementType<std::remove_const_t<ElementOf<Given>>>;
  return immortal(type);
}

template <class Given>
Op typed(Op op) {
  op.subject = element_type<Given>();
  return op;
}

template <class Given>
void set_any_operand(const Node& node, Site site, const std::remove_reference_t<Given>& operand) {
  set_operand(node, site, operand_op<Given>(NodeKind::empty, 0, operand, {0, site.argument, site.access}),
              Signature<std::remove_const_t<ElementOf<Given>>>::parameters[0]);
}

/// The base of the handles whose nodes have a value of their operand's element type.
template <class Derived, NodeKind Kind>
class ValueNode : public TypedNode<Derived, Kind> {
 public:
  using TypedNode<Derived, Kind>::TypedNode;

  /// Types are checked as `KernelNode::arg` and `set_arg` check them. A `Param` serves as a value.
  template <class Value>
  [[nodiscard]] Value value() const {
    std::array<std::byte, Signature<Value>::bytes> bytes{};
    get_value(this->checked(), Signature<Value>::parameters[0], bytes.data());
    return load<Value>(bytes.data());
  }
  template <class Value>
  void set_value(Value&& value) const {
    with_argument(std::forward<Value>(value),
                  [&](const Argument& argument) { detail::set_value(this->checked(), argument); });
  }
};

}  // namespace detail

/// A copy. Its setters throw `Errc::bad_argument` if the two sides would differ in size or type.
class CopyNode : public detail::TypedNode<CopyNode, NodeKind::copy> {
 public:
  using TypedNode::TypedNode;

  [[nodiscard]] OperandInfo dst() const { return detail::get_operand(checked(), detail::target_site); }
  [[nodiscard]] OperandInfo src() const { return detail::get_operand(checked(), detail::source_site); }

  template <detail::Target Dst>
  void set_dst(Dst&& dst) const {
    detail::set_any_operand<Dst>(checked(), detail::target_site, dst);
  }
  template <detail::Operand Src>
  void set_src(Src&& src) const {
    detail::set_any_operand<Src>(checked(), detail::source_site, src);
  }

  /// Replaces both sides at once, which is how a copy changes its size.
  template <detail::Target Dst, detail::SourceFor<Dst> Src>
  void set_operands(Dst&& dst, Src&& src) const {
    detail::set_operands(checked(), detail::typed<Dst>(detail::copy_op(dst, src)));
  }
};

/// A fill of every element with one value.
class FillNode : public detail::ValueNode<FillNode, NodeKind::fill> {
 public:
  using ValueNode::ValueNode;

  [[nodiscard]] OperandInfo dst() const { return detail::get_operand(checked(), detail::target_site); }

  /// The new operand may have any size, and must have the same element type.
  template <detail::Target Dst>
  void set_dst(Dst&& dst) const {
    detail::set_any_operand<Dst>(checked(), detail::target_site, dst);
  }
};

/// A write of one 32- or 64-bit word, after the node's predecessors.
class WriteValueNode : public detail::ValueNode<WriteValueNode, NodeKind::write_value> {
 public:
  using ValueNode::ValueNode;

  [[nodiscard]] OperandInfo word() const { return detail::get_operand(checked(), detail::target_site); }
  template <detail::Target Cell>
  void set_word(Cell&& word) const {
    detail::set_any_operand<Cell>(checked(), detail::target_site, word);
  }
};

/// A wait until one 32- or 64-bit word has a value. The scheduler does not know who writes it, so
/// the writer must not be queued behind the wait.
class CUDAG_API WaitValueNode : public detail::ValueNode<WaitValueNode, NodeKind::wait_value> {
 public:
  using ValueNode::ValueNode;

  [[nodiscard]] OperandInfo word() const { return detail::get_operand(checked(), detail::target_site); }
  template <detail::Operand Cell>
  void set_word(Cell&& word) const {
    detail::set_any_operand<Cell>(checked(), {0, 0, detail::Access::read}, word);
  }

  [[nodiscard]] WaitUntil until() const;
  void set_until(WaitUntil until) const;
};

/// A prefetch of managed memory. The driver has no such node, so `launch` queues it just before
/// the graph. It can have no predecessor, and cannot be in the body of a loop or branch.
class CUDAG_API PrefetchNode : public detail::TypedNode<PrefetchNode, NodeKind::prefetch> {
 public:
  using TypedNode::TypedNode;

  [[nodiscard]] OperandInfo range() const { return detail::get_operand(checked(), detail::target_site); }
  template <detail::BufferLike Buf>
  void set_range(const Buf& buffer) const {
    detail::set_any_operand<Buf>(checked(), {0, 0, detail::Access::none}, buffer);
  }

  [[nodiscard]] Location destination() const;
  void set_destination(Location destination) const;
};

}  // namespace cudag
