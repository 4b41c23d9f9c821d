#pragma once

#include <array>
#include <cudag/cudag.hpp>
#include <functional>
#include <list>
#include <string_view>
#include <vector>

// The plain description of a random graph, from which its result is worked out.

namespace cudag::test::randomized {

/// Gives a number below its argument.
using Choose = std::function<unsigned(unsigned)>;

// A graph acts on a few words, the cells. The first are plain memory in the place of the test.
inline constexpr unsigned plain_cells = 4;
inline constexpr unsigned pinned_cell = 4;
inline constexpr unsigned pooled_cell = 5;
inline constexpr unsigned managed_cell = 6;
inline constexpr unsigned pageable_cell = 7;
inline constexpr unsigned array_cell = 8;
/// Remembers what the others held, which later launches overwrite.
inline constexpr unsigned digest_cell = 9;
inline constexpr unsigned cell_count = 10;
using Cells = std::array<unsigned, cell_count>;

inline constexpr Cells first_values{1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
inline constexpr unsigned deepest = 3;
inline constexpr unsigned loop_passes = 2;
inline constexpr unsigned repeat_modulus = 4;  ///< A repeat node makes its value, modulo this, passes.
inline constexpr unsigned compiled_cluster_blocks = 2;

enum class Kind : unsigned char {
  mix,
  wide,     ///< Its value is converted to 64 bits.
  spanned,  ///< It has two or three extents, and takes spans.
  digest,
  copy,
  fill,
  empty,
  child,
  if_then,
  if_else,
  switch_on,
  loop,
  repeat,
  scratch,
  host,
  record,
  wait,
  write_value,
  wait_value,
  prefetch,
  // The rest need a device.
  launch,
  cooperative,
  cluster,
  compiled_cluster,
  task,
  captured,
  captured_wide,
  captured_copy,
  captured_scratch,
  to_array,
  from_array,
};
inline constexpr unsigned kind_count = static_cast<unsigned>(Kind::from_array) + 1;

/// What a kind does to the cells.
enum class Effect : unsigned char { none, mix, digest, copy, fill, host, bodies };

struct KindFacts {
  std::string_view name;
  Effect effect;
  bool waits = false;  ///< Its node is a kernel that may have special edges, and waits for its predecessors.
  bool settable = true;   ///< Otherwise new parameters take a new node.
  bool in_bodies = true;  ///< Of loops and branches.
};

inline const KindFacts& facts(Kind kind) {
  static constexpr std::array<KindFacts, kind_count> all{{
      {.name = "mix", .effect = Effect::mix, .waits = true},
      {.name = "wide", .effect = Effect::mix, .waits = true, .settable = false},
      {.name = "spanned", .effect = Effect::mix, .waits = true},
      {.name = "digest", .effect = Effect::digest, .waits = true},
      {.name = "copy", .effect = Effect::copy},
      {.name = "fill", .effect = Effect::fill},
      {.name = "empty", .effect = Effect::none},
      {.name = "child", .effect = Effect::bodies},
      {.name = "if_then", .effect = Effect::bodies},
      {.name = "if_else", .effect = Effect::bodies},
      {.name = "switch_on", .effect = Effect::bodies},
      {.name = "loop", .effect = Effect::bodies},
      {.name = "repeat", .effect = Effect::bodies},
      {.name = "scratch", .effect = Effect::mix},
      {.name = "host", .effect = Effect::host, .in_bodies = false},
      {.name = "record", .effect = Effect::none, .in_bodies = false},
      {.name = "wait", .effect = Effect::none, .in_bodies = false},
      {.name = "write_value", .effect = Effect::fill, .in_bodies = false},
      {.name = "wait_value", .effect = Effect::none, .in_bodies = false},
      {.name = "prefetch", .effect = Effect::none, .in_bodies = false},
      {.name = "launch", .effect = Effect::mix, .waits = true},
      {.name = "cooperative", .effect = Effect::mix},
      {.name = "cluster", .effect = Effect::mix, .waits = true},
      {.name = "compiled_cluster", .effect = Effect::mix, .waits = true},
      {.name = "task", .effect = Effect::mix},
      {.name = "captured", .effect = Effect::mix, .waits = true},
      {.name = "captured_wide", .effect = Effect::mix, .waits = true, .settable = false},
      {.name = "captured_copy", .effect = Effect::copy, .settable = false},
      {.name = "captured_scratch", .effect = Effect::mix},
      {.name = "to_array", .effect = Effect::copy, .settable = false, .in_bodies = false},
      {.name = "from_array", .effect = Effect::copy, .settable = false, .in_bodies = false},
  }};
  return all.at(static_cast<unsigned>(kind));
}

/// Where an item's value comes from.
enum class Source : unsigned char {
  plain,
  param,   ///< The shared `Param`.
  pack,    ///< The exclusive or of both.
  sum,     ///< Their sum.
  memory,  ///< The cell `from`, when the node starts.
  index,   ///< The pass of the repeat node around it.
};

struct Item;

struct Scope {
  GraphDef graph;
  std::list<Item> items;  ///< In an order in which they may run.
  unsigned depth = 0;
  bool conditional = false;
  Node loop = {};  ///< The innermost repeat node around it, if any.
};

struct Item {
  Kind kind = Kind::empty;
  unsigned number = 0;  ///< For the history.
  Node node;
  Node leaf;  ///< The node that takes the value, which may be inside `node`.
  Node loop;  ///< Its scope's, as is the depth.
  unsigned depth = 0;
  unsigned to = 0;
  unsigned from = 0;
  unsigned value = 0;
  Source source = Source::plain;
  unsigned cluster = 0;      ///< The blocks in its cluster, which its kernel adds to the value.
  bool moving = false;       ///< It reads the cell that a `Param` names.
  bool idle = false;         ///< Its length is zero.
  bool gated = false;        ///< Its length is the shared cell plus its value, modulo 2.
  bool varied = false;       ///< It has been gated.
  bool alternating = false;  ///< On odd passes, `to` and `from` change places.
  bool checked = false;      ///< If it is captured, then in checked mode.
  bool enabled = true;
  std::vector<Scope> bodies;
};

/// What the two `Param`s of a graph were last set to.
struct Shared {
  unsigned value = 1;
  unsigned cell = 0;  ///< 0 or 1.
};

}  // namespace cudag::test::randomized
