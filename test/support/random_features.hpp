#pragma once

#include <array>
#include <string_view>
#include <utility>

namespace cudag::test::randomized {

/// What a random test may do. Leaving some out narrows a failure down.
struct Features {
  /// Host, event, value, prefetch and array nodes, scratch, pageable memory, loops and branches.
  /// Without them a graph is one that the device could launch, and is instantiated in another way.
  bool host_work = true;
  bool conditionals = true;
  bool nesting = true;  ///< Loops and branches inside others.
  /// Special edges, cooperative and cluster kernels and managed cells inside loops and branches.
  bool rich_bodies = true;
  bool special_edges = true;
  bool cooperative = true;
  bool clusters = true;
  bool pageable = true;
  bool pooled = true;
  bool managed = true;
  bool prefetch = true;
  bool waits = true;  ///< For events and values.
  bool scratch = true;
  bool peers = true;   ///< Of scratch. With one device, that can only be its own.
  bool params = true;  ///< `Param`s and packs.
  bool value_at = true;
  bool repeats = true;
  bool rebinding = true;
  bool tasks = true;
  bool captures = true;  ///< The next three need it.
  bool capture_params = true;
  bool capture_scratch = true;
  bool arrays = true;

  bool disabling = true;  ///< Also lengths of zero.
  bool removing = true;
  bool uploads = true;
  bool detours = true;   ///< Updates to another shape and back.
  bool queueing = true;  ///< Without it, each launch and upload is waited for.
  bool two_streams = true;
  bool pieces = true;             ///< Some execs cut even small graphs.
  bool launch_with_graph = true;  ///< `launch(graph, stream)` in place of `update` and `launch`.
  bool checked = true;            ///< Some captures and one exec are checked, which must find nothing.
  bool device_patching = true;
  bool programmatic_edges = true;  ///< Those that cudag itself puts between kernels.
  bool optimize = true;            ///< Fills and copies as kernels, and `wait`.
};

inline constexpr auto feature_names = std::to_array<std::pair<std::string_view, bool Features::*>>({
    {"host_work", &Features::host_work},
    {"conditionals", &Features::conditionals},
    {"nesting", &Features::nesting},
    {"rich_bodies", &Features::rich_bodies},
    {"special_edges", &Features::special_edges},
    {"cooperative", &Features::cooperative},
    {"clusters", &Features::clusters},
    {"pageable", &Features::pageable},
    {"pooled", &Features::pooled},
    {"managed", &Features::managed},
    {"prefetch", &Features::prefetch},
    {"waits", &Features::waits},
    {"scratch", &Features::scratch},
    {"peers", &Features::peers},
    {"params", &Features::params},
    {"value_at", &Features::value_at},
    {"repeats", &Features::repeats},
    {"rebinding", &Features::rebinding},
    {"tasks", &Features::tasks},
    {"captures", &Features::captures},
    {"capture_params", &Features::capture_params},
    {"capture_scratch", &Features::capture_scratch},
    {"arrays", &Features::arrays},
    {"disabling", &Features::disabling},
    {"removing", &Features::removing},
    {"uploads", &Features::uploads},
    {"detours", &Features::detours},
    {"queueing", &Features::queueing},
    {"two_streams", &Features::two_streams},
    {"pieces", &Features::pieces},
    {"launch_with_graph", &Features::launch_with_graph},
    {"checked", &Features::checked},
    {"device_patching", &Features::device_patching},
    {"programmatic_edges", &Features::programmatic_edges},
    {"optimize", &Features::optimize},
});
static_assert(feature_names.size() == sizeof(Features), "each feature needs a name");

}  // namespace cudag::test::randomized
