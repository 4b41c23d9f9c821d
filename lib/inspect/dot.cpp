#include <sys/mman.h>
#include <unistd.h>

#include <cudag/graph_exec.hpp>
#include <fstream>

#include "driver/context.hpp"
#include "inspect/scene.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

std::string quoted(const std::vector<std::string>& lines) {
  // Graphviz limits the length of one string, but joins any number of them.
  constexpr std::size_t longest_piece = 4096;
  std::string result = "\"";
  std::size_t piece_start = 0;
  for (const std::string& line : lines) {
    if (&line != lines.data()) result += "\\n";
    if (result.size() - piece_start > longest_piece) piece_start = (result += "\" + \"").size();
    for (const char c : line) {
      if (c == '"' || c == '\\') result += '\\';
      result += c;
      if (c == '&') result += "amp;";  // Graphviz reads entities in plain strings too.
    }
  }
  return result + '"';
}

std::string outline(const Figure& figure) {
  std::string_view colour = figure.disabled ? Scene::faint : Scene::ink;
  if (figure.marked) colour = Scene::mark;
  return text("style=\"rounded,filled", figure.disabled ? ",dashed" : "", "\" fillcolor=\"", figure.fill,
              "\" color=\"", colour, "\" penwidth=", figure.marked || figure.critical ? "2.5" : "1");
}

class DotWriter {
 public:
  std::string run(const Scene& scene) && {
    line("digraph cudag {");
    ++depth_;
    line("graph [compound=true rankdir=", scene.left_to_right ? "LR" : "TB",
         " ranksep=0.3 nodesep=0.25 pad=0.1 fontname=Helvetica fontsize=10]");
    line("node [shape=box height=0.3 margin=\"0.12,0.06\" fontname=Helvetica fontsize=10]");
    line("edge [color=\"", Scene::ink, "\" arrowsize=0.7 fontname=Helvetica fontsize=9]");
    write(scene.top);
    for (const auto& [first, second] : scene.hazards) {
      // Graphviz may lose an edge that has a label and no constraint, but not one with an xlabel.
      line(first->id, " -> ", second->id,
           " [xlabel=hazard dir=both constraint=false style=dashed penwidth=2 color=\"", Scene::alarm,
           "\" fontcolor=\"", Scene::alarm, "\"]");
    }
    close();
    return std::move(out_);
  }

 private:
  template <class... Parts>
  void line(const Parts&... parts) {
    out_ += text(std::string(2 * depth_, ' '), parts..., "\n");
  }

  void open_cluster(const std::string& id, const std::string& attributes) {
    line("subgraph cluster_", id, " {");
    ++depth_;
    line("graph [", attributes, "]");
  }

  void close() {
    --depth_;
    line("}");
  }

  static std::string exit_of(const Figure& figure) {
    return figure.bodies.empty() ? figure.id : figure.id + "_end";
  }

  void write(const Panel& panel) {
    for (const Figure& figure : panel.figures) write(figure);
    for (const auto& [from, to, kind] : panel.arrows) {
      const Figure& tail = panel.figures[from];
      const Figure& head = panel.figures[to];
      std::string attributes;
      if (!tail.bodies.empty()) attributes += text(" ltail=cluster_", tail.id);
      if (!head.bodies.empty()) attributes += text(" lhead=cluster_", head.id);
      if (!tail.bodies.empty() || !head.bodies.empty()) attributes += " minlen=2";
      if (kind != EdgeKind::full) attributes += text(" style=dashed label=\" ", to_string(kind), "\"");
      if (tail.critical && head.critical) attributes += " penwidth=2.5";
      line(exit_of(tail), " -> ", head.id, attributes.empty() ? "" : text(" [", attributes.substr(1), "]"));
    }
  }

  void write(const Figure& figure) {
    const std::string label = text("label=", quoted(figure.lines),
                                   figure.disabled ? text(" fontcolor=\"", Scene::faint, "\"") : "");
    if (figure.bodies.empty()) return line(figure.id, " [", label, " ", outline(figure), "]");

    // An edge cannot end at a cluster, so the box has its title as a way in and a point as a way out.
    open_cluster(figure.id, text("label=\"\" ", outline(figure)));
    line(figure.id, " [", label, " shape=plain]");
    line(exit_of(figure), " [shape=point width=0.01 height=0.01 style=invis]");
    line(figure.id, " -> ", exit_of(figure), " [style=invis weight=0]");
    for (std::size_t arm = 0; arm < figure.bodies.size(); ++arm) write(figure, arm);
    close();
  }

  void write(const Figure& around, std::size_t arm) {
    const Panel& body = around.bodies[arm];
    const std::string id = text(around.id, "_", arm);
    if (!body.title.empty()) {
      open_cluster(id, text("label=\"", body.title, "\" labeljust=l style=rounded penwidth=1 color=\"",
                            Scene::faint, "\""));
    }
    write(body);
    if (body.figures.empty()) line(id, " [label=nothing shape=plain fontcolor=\"", Scene::faint, "\"]");
    if (!body.title.empty()) close();

    if (body.figures.empty()) line(around.id, " -> ", id, " -> ", exit_of(around), " [style=invis]");
    for (const Figure& figure : body.figures) {
      if (figure.root) line(around.id, " -> ", figure.id, " [style=invis]");
      if (figure.leaf) line(exit_of(figure), " -> ", exit_of(around), " [style=invis]");
    }
  }

  std::string out_;
  std::size_t depth_ = 0;
};

/// An in-memory file for `cuGraphDebugDotPrint`, which writes only to a path. It leaves nothing on disk.
class MemoryFile : boost::noncopyable {
 public:
  MemoryFile() : descriptor_{memfd_create("cudag.dot", MFD_CLOEXEC)} {
    if (descriptor_ < 0) fail(Errc::unsupported, "cannot make a temporary file for the driver's dump");
  }
  ~MemoryFile() { close(descriptor_); }

  [[nodiscard]] std::string path() const { return text("/proc/self/fd/", descriptor_); }

 private:
  int descriptor_;
};

}  // namespace

std::string draw_dot(const Scene& scene) { return DotWriter{}.run(scene); }

}  // namespace detail

std::string to_dot(const GraphDef& graph, const PictureOptions& options) {
  return detail::draw_dot({graph, options});
}

std::string driver_dot(const GraphExec& exec) {
  if (exec.location().is_host()) {
    fail(Errc::unsupported, "an exec on the host has no driver graph: draw its GraphDef with to_dot");
  }
  if (exec.empty()) fail(Errc::bad_argument, "the exec is empty, so it has no driver graph: update it first");
  const detail::MemoryFile file;
  const DeviceScope scope{exec.location().device().ordinal()};
  cu::GraphDebugDotPrint(exec.native_graph(), file.path().c_str(), CU_GRAPH_DEBUG_DOT_FLAGS_VERBOSE);
  std::ifstream dump{file.path()};
  return {std::istreambuf_iterator<char>{dump}, {}};
}

}  // namespace cudag
