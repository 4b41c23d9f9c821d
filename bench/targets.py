"""The speed targets, each a rule over figures of one run.

A figure is named "<contender>.<part>". A baseline may hold a `*`; the best figure that matches counts.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Faster:
    """The baseline takes at least `times` as long."""

    times: float

    def met(self, figure, baseline):
        return baseline >= self.times * figure

    def __str__(self):
        return f"{self.times:g}x faster"


@dataclass(frozen=True)
class Within:
    """At most `times` the baseline, plus some microseconds."""

    times: float = 1
    plus: float = 0

    def met(self, figure, baseline):
        return figure <= self.times * baseline + self.plus

    def __str__(self):
        terms = [f"{self.times:g}x"] * (self.times != 1) + [f"{self.plus:g} µs"] * (self.plus != 0)
        return "within " + " + ".join(terms) if terms else "no slower"


@dataclass(frozen=True)
class AtMost:
    """A limit that needs no baseline."""

    limit: float
    unit: str = "µs"

    def met(self, figure, _):
        return figure <= self.limit

    def __str__(self):
        return f"at most {self.limit:,g} {self.unit}"


@dataclass(frozen=True)
class Target:
    """Gives a row for each benchmark whose name matches the pattern. Without a rule, it only informs."""

    work: str
    benchmarks: str
    figure: str
    baseline: str | None = None
    rule: Faster | Within | AtMost | None = None


TARGETS = [
    Target("Nothing changed", "update/*/none", "cudag.host", None, AtMost(0.1)),
    Target("Nothing changed: the first call alone", "update/chain/*/none", "cudag.first"),
    Target("One `set_arg`, `update`", "update/*/one", "cudag.host", "raw*.host", Within(1.5, 1)),
    Target("The same against `cuGraphExecUpdate`", "update/*/10000/one", "cudag.host", "whole.host", Faster(300)),
    Target("The launch call after one change", "update/*/one", "cudag.launch", "raw*.launch"),
    Target("Every node changed", "update/*/100%", "cudag.host", "raw*.host", Within(1.3)),
    Target("The launch call after all changed", "update/*/100%", "cudag.launch", "raw*.launch"),
    Target("Build and instantiate", "build/*", "cudag.host", "raw*.host", Within(1.2)),
    Target("`launch`, idle stream", "run/launch/*", "cudag.launch", "raw.launch", Within(plus=1.5)),
    Target("`launch`, busy stream", "run/launch/*", "cudag.queued", "raw.queued", Within(plus=1.5)),
    Target("A pass of a loop", "run/loop/*", "cudag.device", "raw.device", Within(1.1)),
    Target("The same against a host loop", "run/loop/*", "cudag.device", "host_loop.device"),
    Target("One change three bodies deep, against the top", "edit/depth/*", "deep.host", "top.host", Within(1.2)),
    Target("Capture again, `update`", "describe/capture/*", "cudag.host", "raw.host", Within(1.5)),
    Target("Describe again, `update`", "describe/nodes/*/1000", "cudag.host", "raw*.host", Faster(4)),
    Target("Describe again, `update`", "describe/nodes/*/10000", "cudag.host", "raw*.host", Faster(8)),
    Target("Describe `stream_task`s again, `update`", "describe/capture/1000", "tasks.host", "raw.host", Faster(10)),
    Target("One `Param`, device patching", "param/step/*/1000", "patching.total", "raw*.total", Faster(10)),
    Target("One `Param`, device patching", "param/step/*/10000", "patching.total", "raw*.total", Faster(100)),
    Target("The same, steps queued", "param/queued/layers/10000", "patching.step", "raw*.step", Faster(3)),
    Target("The same, steps queued", "param/queued/layers/1000", "patching.step", "raw*.step"),
    Target("The same, steps queued", "param/queued/chain/*", "patching.step", "raw*.step", Within(1.05)),
    Target("One `Param`, default options", "param/step/*", "cudag.total", "raw*.total"),
    Target("Device patching against a value in memory", "param/step/*", "patching.total", "indirect.total"),
    Target("The same two, steps queued", "param/queued/*", "patching.step", "indirect.step"),
    Target("All values differ, device patching", "update/*/10000/100%", "patching.total", "raw*.total", Faster(4)),
    Target("One change, device patching", "update/chain/*/one", "patching.total", "raw*.total"),
    Target("The device's time with device patching", "update/*/10000/one", "patching.device", "raw*.device"),
    Target("Build with device patching", "build/*/10000", "patching.host", "raw*.host"),
    Target("Bypass a node, `update`", "edit/bypass/1000", "cudag.host", "raw.host", Faster(20)),
    Target("Destroy a leaf, `update`", "edit/destroy/1000", "cudag.host", "raw.host", Faster(20)),
    Target("Bypass against disabling by hand", "edit/bypass/1000", "cudag.host", "disable.host"),
    Target("Alternate between three shapes", "edit/shapes/1000", "cudag.host", "raw.host", Faster(10)),
    Target("Three shapes in one exec, against three raw execs", "edit/shapes/1000", "cudag.total", "kept.total"),
    Target("An exec for each shape on both sides", "edit/shapes/1000", "each.total", "kept.total"),
    Target("A recorder's typed calls", "record/step/*/1%", "typed.host", "raw*.host", Faster(15)),
    Target("A recorder's typed calls", "record/step/*/100%", "typed.host", "raw*.host", Faster(3)),
    Target("Typed calls against setting nodes by hand", "record/step/*", "typed.host", "by_hand.host"),
    Target("Typed calls with device patching", "record/step/*", "patching.host", "raw*.host"),
    Target("A recorder with `cudag-intercept`", "record/step/*/1%", "intercept.host", "raw*.host", Faster(6)),
    Target("A recorder with `cudag-intercept`", "record/step/*/100%", "intercept.host", "raw*.host", Faster(2)),
    Target("A recorder's plain capture", "record/s[tm]*", "capture.host", "raw_calls.host", Within(1.2, 2)),
    Target("A recorder going round four shapes", "record/shapes/*", "four.host", "steady.host", Within(1.5)),
    Target("A recorder's `order_by_data`", "record/chains/*", "by_data.device", "in_order.device", Faster(3.5)),
    Target("`order_by_data` against edges by hand", "record/chains/*", "by_data.device", "by_hand.device"),
    Target("A recorder's heap growth over a million steps", "record/million", "bytes", None, AtMost(1 << 20, "B")),
    Target("A recorder's growth on the device", "record/million", "device_bytes", None, AtMost(0, "B")),
    Target("Run with implied edges", "run/implied/1000", "cudag.device", "raw.device", Faster(2.4)),
    Target("The same against a chain reduced by hand", "run/implied/1000", "cudag.device", "reduced.device"),
    Target("Run 500 `for_each` nodes", "run/for_each/1024", "cudag.device", "ordinary*.device", Faster(1.4)),
    Target("Run 500 `for_each` nodes", "run/for_each/*", "cudag.device", "ordinary*.device", Within(1.03)),
    Target("`for_each` against raw programmatic edges", "run/for_each/*", "cudag.device", "programmatic*.device"),
    Target("A count in memory, 1% live", "values/live/1%", "cudag.device", "raw.device", Faster(20)),
    Target("A count in memory, all live", "values/live/100%", "cudag.device", "raw.device", Within(1)),
    Target("The same two with ordinary edges", "values/live/*", "ordinary.device", "raw.device"),
    Target("`value_at` as an argument, a launch a step", "values/fed", "cudag.step", "raw.step", Faster(2)),
    Target("The same, all steps in one graph", "values/fed", "one_graph.step", "raw.step"),
    Target("`repeat`, against unrolling by hand", "values/repeat/*", "cudag.device", "by_hand.device", Within(1.1)),
    Target("The same with a `Param` as its count", "values/repeat/*", "param.device", "by_hand.device", Within(1.1)),
    Target("Grids and counts that follow a `Param`", "values/grids/*", "cudag.host", "raw.host", Within(1.3)),
    Target("`rebind` and `update`", "values/rebind/*", "first.host", "raw.host", Faster(1)),
    Target("A swap after `rebind`", "values/rebind/10", "swap.host", "raw.host", Faster(20)),
    Target("The same where every kernel takes the input", "values/rebind/1000", "swap.host", "raw.host"),
    Target("The same, device patching", "values/rebind/*", "patching.total", "raw.total", Faster(20)),
    Target("The model, against a tenth of the nodes", "model/scale/*", "large.host", "small.host", Within(15)),
    Target("The same on a used heap", "model/scale/*", "large.again", "small.again"),
    Target("Memory of a kernel node and its edge", "model/memory/*", "bytes", None, AtMost(400, "B")),
    Target("`hazards`, against instantiating", "hazard/cost/*", "hazards.host", "instantiate.host", Faster(1)),
    Target("Against a tenth of the nodes", "hazard/scale/*", "large_hazards.host", "small_hazards.host", Within(15)),
    Target("The same for its memory", "hazard/scale/*", "large_hazards.bytes", "small_hazards.bytes", Within(15)),
    Target("`order_by_data`, against instantiating", "hazard/cost/*", "order.host", "instantiate.host", Faster(1)),
    Target("Against a tenth of the nodes", "hazard/scale/*", "large_order.host", "small_order.host", Within(15)),
    Target("The same for its memory", "hazard/scale/*", "large_order.bytes", "small_order.bytes", Within(15)),
    Target("A cached fact or kernel attribute", "facts/read/*", "cudag.host", "raw.host", Faster(5)),
    Target("The same through a new attributes object", "facts/read/kernel_registers", "fresh.host", "raw.host"),
    Target("Data that fits in L2, warm against cold", "facts/cache", "warm.device", "cold.device", Faster(1.1)),
    Target("Heap growth over a million updates", "*/growth", "bytes", None, AtMost(65536, "B")),
    Target("Planning alone, on `Host{}`", "plan/*", "cudag.host"),
]
