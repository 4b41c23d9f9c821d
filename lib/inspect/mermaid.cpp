#include "inspect/scene.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace {

using detail::Figure;
using detail::Panel;
using detail::Scene;

bool is_alphanumeric(char c) noexcept {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// Mermaid finds HTML, Markdown, links, formulas and icons even between quotes, so all punctuation
/// that is not known to be harmless goes as an entity.
std::string escaped(std::string_view line) {
  constexpr std::string_view no_break_space = "#160;";
  constexpr std::string_view word_joiner = "#8288;";
  std::string result;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    const std::string_view so_far = line.substr(0, i + 1);
    const bool inside = i > 0 && i + 1 < line.size();
    const bool inside_word = inside && is_alphanumeric(line[i - 1]) && is_alphanumeric(line[i + 1]);
    const bool harmless = is_alphanumeric(c) || static_cast<unsigned char>(c) >= 0x80 || c == ',' ||
                          (inside_word && (c == '_' || c == '-'));
    if (c == ' ') {
      result += inside && line[i - 1] != ' ' ? " " : no_break_space;
    } else if (harmless && !so_far.ends_with("direction")) {  // That word is a keyword anywhere.
      result += c;
    } else {
      result += text("#", int{c}, ";");
    }
    // Mermaid encodes entities internally with these characters, so keep them apart from the next one.
    if (so_far.ends_with("\uFB02") || so_far.ends_with("\u00B6")) result += word_joiner;
  }
  return result;
}

/// The separator must not be a `<br>`: where a label has a tag, Mermaid undoes its entities too early.
std::string quoted(const std::vector<std::string>& lines, std::string_view separator) {
  std::string result = "\"";
  for (const std::string& line : lines) {
    if (&line != lines.data()) result += separator;
    result += escaped(line.empty() ? " " : line);
  }
  return result + '"';
}

void write(const Panel& panel, const std::string& indent, std::string& out);

void write(const Figure& figure, const std::string& indent, std::string& out) {
  if (figure.bodies.empty()) {
    out += text(indent, figure.id, "(", quoted(figure.lines, "\n"), ")\n");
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
