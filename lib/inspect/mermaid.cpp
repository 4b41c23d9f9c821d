#include "inspect/scene.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace {

using detail::Figure;
using detail::Panel;
using detail::Scene;
using detail::text;

/// Mermaid finds HTML, Markdown, formulas and icons even between quotes, so all punctuation that is
/// not known to be harmless goes as an entity.
std::string quoted(const std::vector<std::string>& lines, std::string_view separator) {
  std::string result = "\"";
  for (const std::string& line : lines) {
    if (&line != lines.data()) result += separator;
    for (std::size_t i = 0; i < line.size(); ++i) {
      const auto plain = [&](std::size_t at) {
        const auto c = static_cast<unsigned char>(line[at]);
        return c >= 0x80 || (c >= '0' && c <= '9') || ((c | 0x20U) >= 'a' && (c | 0x20U) <= 'z');
      };
      const bool inside_word = i > 0 && plain(i - 1) && plain(i + 1);
      if (plain(i) || line[i] == ' ' || line[i] == ',' ||
          (inside_word && (line[i] == '_' || line[i] == '.' || line[i] == '-'))) {
        result += line[i];
      } else {
        result += text("#", int{line[i]}, ";");
      }
    }
  }
  return result + '"';
}

void write(const Panel& panel, const std::string& indent, std::string& out);

void write(const Figure& figure, const std::string& indent, std::string& out) {
  if (figure.bodies.empty()) {
    out += text(indent, figure.id, "(", quoted(figure.lines, "<br/>"), ")\n");
  } else {
    out += text(indent, "subgraph ", figure.id, " [", quoted(figure.lines, ", "), "]\n");
    for (std::size_t arm = 0; arm < figure.bodies.size(); ++arm) {
      const Panel& body = figure.bodies[arm];
      if (body.title.empty()) {
        write(body, indent + "  ", out);
        continue;
      }
      out += text(indent, "  subgraph ", figure.id, "_", arm, " [\"", body.title, "\"]\n");
      write(body, indent + "    ", out);
      out += text(indent, "  end\n");
    }
    out += text(indent, "end\n");
  }
  out += text(indent, "style ", figure.id, " fill:", figure.fill,
              ",color:", figure.disabled ? Scene::faint : "#000000",
              ",stroke:", figure.marked ? Scene::mark : Scene::ink, figure.marked ? ",stroke-width:3px" : "",
              figure.disabled ? ",stroke-dasharray:4" : "", "\n");
}

void write(const Panel& panel, const std::string& indent, std::string& out) {
  for (const Figure& figure : panel.figures) write(figure, indent, out);
  for (const auto& [from, to, kind] : panel.arrows) {
    out += text(indent, panel.figures[from].id,
                kind == EdgeKind::full ? " --> " : text(" -.->|", to_string(kind), "| "),
                panel.figures[to].id, "\n");
  }
}

}  // namespace

std::string to_mermaid(const GraphDef& graph, const PictureOptions& options) {
  const Scene scene{graph, options};
  std::string out = scene.left_to_right ? "flowchart LR\n" : "flowchart TB\n";
  write(scene.top, "  ", out);
  // Links are styled by their number, in the order in which they were written.
  std::size_t link = scene.top.arrows.size();
  for (const auto& [node, figure] : scene.figures) {
    for (const Panel& body : figure->bodies) link += body.arrows.size();
  }
  for (const auto& [first, second] : scene.hazards) {
    out += text("  ", first->id, " <-.->|hazard| ", second->id, "\n  linkStyle ", link++,
                " stroke:", Scene::alarm, ",stroke-width:2px\n");
  }
  return out;
}

}  // namespace cudag
