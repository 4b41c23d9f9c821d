#pragma once

#include <boost/core/noncopyable.hpp>
#include <cudag/picture.hpp>
#include <string_view>
#include <unordered_map>

namespace cudag::detail {

struct Figure;

/// A graph or a body, as it is drawn.
struct Panel {
  struct Arrow {
    std::uint32_t from;  ///< Both index `figures`.
    std::uint32_t to;
    EdgeKind kind;
  };

  std::string title;  ///< Set for one arm of a conditional node, such as "then".
  std::vector<Figure> figures;
  std::vector<Arrow> arrows;
};

/// A node or a folded chain, as it is drawn. A node with bodies is a box around them.
struct Figure {
  std::string id;
  std::vector<std::string> lines;  ///< Printable, but not escaped.
  std::string fill;
  bool disabled = false;
  bool marked = false;
  bool critical = false;
  bool root = true;
  bool leaf = true;
  std::vector<Panel> bodies;
};

/// Describes a picture of a graph, independently of the output format (DOT or Mermaid).
struct Scene : boost::noncopyable {
  static constexpr std::string_view ink = "#57606a";
  static constexpr std::string_view faint = "#8c959f";
  static constexpr std::string_view mark = "#0550ae";
  static constexpr std::string_view alarm = "#cf222e";

  Scene(const GraphDef& graph, const PictureOptions& options);

  Panel top;
  std::unordered_map<Node, Figure*> figures;
  std::vector<std::pair<const Figure*, const Figure*>> hazards;
  bool left_to_right;
};

std::string draw_dot(const Scene& scene);

}  // namespace cudag::detail
