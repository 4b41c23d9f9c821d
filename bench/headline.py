"""The Speed table of the README: each step in cudag, beside the ways to write it with the raw driver."""

from dataclasses import dataclass, field

from results import Results, digits


@dataclass(frozen=True)
class Row:
    """`cudag` and `raw` map the name of a figure to the words that follow its value."""

    step: str
    benchmark: str
    cudag: dict[str, str]
    raw: dict[str, str] = field(default_factory=dict)


PER_NODE = {"raw*.host": "by a per-node call", "whole.host": "by `cuGraphExecUpdate`"}

ROWS = [
    Row(
        "Nothing changed in 1,000 nodes: the first `update` after a launch",
        "update/chain/1000/none",
        {"cudag.first": ""},
    ),
    Row("Change one argument among 1,000 nodes", "update/chain/1000/one", {"cudag.host": ""}, PER_NODE),
    Row("The same among 10,000", "update/chain/10000/one", {"cudag.host": ""}, PER_NODE),
    Row(
        "Change a `Param` that 10,000 nodes take, with the launch call",
        "param/step/chain/10000",
        {"cudag.total": "", "patching.total": "with `device_patching`"},
        {"indirect.total": "if the kernels read it from device memory", "raw*.total": "by per-node calls"},
    ),
    Row(
        "Describe 1,000 nodes again, and update",
        "describe/nodes/chain/1000",
        {"cudag.host": ""},
        {"raw*.host": "to build again and call `cuGraphExecUpdate`"},
    ),
    Row(
        "Remove one of 1,000 nodes",
        "edit/bypass/1000",
        {"cudag.host": "with `cache_size = 0`"},
        {"disable.host": "to disable it", "raw.host": "to instantiate again"},
    ),
    Row(
        "Switch among three shapes of 1,000 nodes, with the launch call",
        "edit/shapes/1000",
        {"cudag.total": "with one exec", "each.total": "with an exec for each"},
        {"kept.total": "with an exec for each", "raw.total": "to instantiate again"},
    ),
    Row(
        "Run 500 kernels over 1,024 floats: the device's time",
        "run/for_each/1024",
        {"cudag.device": "with `for_each`"},
        {"programmatic*.device": "with programmatic edges", "ordinary_raw.device": "with ordinary edges"},
    ),
]

BENCHMARKS = [row.benchmark for row in ROWS]


def cell(results: Results, benchmark: str, ways: dict[str, str]) -> str:
    parts = []
    for name, how in ways.items():
        figure = results.figure(benchmark, name)
        parts.append(f"{digits(figure.value)} {how}".strip() if figure else f"not measured {how}".strip())
    return "; ".join(parts) or "no call"


def speed_table(results: Results) -> str:
    lines = ["| Step, for a chain of kernels | cudag, µs | Raw driver, µs |", "|---|---|---|"]
    for row in ROWS:
        cells = [row.step, cell(results, row.benchmark, row.cudag), cell(results, row.benchmark, row.raw)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([results.machine(), *lines, ""])
