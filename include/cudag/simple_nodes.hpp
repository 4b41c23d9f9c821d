#pragma once

#include <cudag/detail/callable.hpp>
#include <cudag/detail/node_fields.hpp>
#include <cudag/event.hpp>
#include <cudag/node.hpp>

namespace cudag {

/// A node that only orders its neighbours.
class EmptyNode : public detail::TypedNode<EmptyNode, NodeKind::empty> {
 public:
  using TypedNode::TypedNode;
};

/// A call on the CPU. On a device it runs on the driver's thread, so it must not call CUDA.
class CUDAG_API HostNode : public detail::CallNode<HostNode, NodeKind::host> {
 public:
  using CallNode::CallNode;

  /// Something that calls the node's present callable with its present arguments, and keeps both alive.
  /// Throws `Errc::bad_argument` if only an exec can know an argument.
  [[nodiscard]] auto callable() const {
    return [op = current()] {
      static_cast<const detail::HostCallable&>(*op->subject).call({op.get(), op->fields.data()});
    };
  }

  template <class Fn, class... Arg>
    requires detail::HostFunction<Fn, Arg...>
  void set_callable(Fn callable, Arg&&... args) const {
    replace_call(detail::host_op(detail::HostSignature<Fn, Arg...>{}, std::move(callable),
                                 std::forward<Arg>(args)...));
  }

 private:
  [[nodiscard]] std::shared_ptr<const detail::Op> current() const;
  void replace_call(detail::Op&& call) const;
};

namespace detail {

CUDAG_API Event get_event(const Node& node);
CUDAG_API void set_event(const Node& node, const Event& event);

template <class Derived, NodeKind Kind>
class EventNode : public TypedNode<Derived, Kind> {
 public:
  using TypedNode<Derived, Kind>::TypedNode;

  [[nodiscard]] Event event() const { return get_event(this->checked()); }
  void set_event(const Event& event) const { detail::set_event(this->checked(), event); }
};

}  // namespace detail

/// Records an event at each launch.
class RecordNode : public detail::EventNode<RecordNode, NodeKind::record> {
 public:
  using EventNode::EventNode;
};

/// Waits for the record of an event that was the latest when the graph was launched.
class WaitNode : public detail::EventNode<WaitNode, NodeKind::wait> {
 public:
  using EventNode::EventNode;
};

}  // namespace cudag
