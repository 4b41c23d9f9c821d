"""The generated parts of the README and of docs/performance.md, and the page of all figures."""

from catalogue import measure, read_table, way
from results import Results, digits

COSTS = [cells for _, cells in read_table("costs.txt", 7)]

COSTS_LEGEND = (
    "Each cell has two medians in microseconds: the **host's time** for the change and the launch call, and "
    "the whole step when steps are queued back to back. The graphs are chains of small kernels unless layers are "
    "named. A dash is a time that the benchmark does not take."
)

FIGURES_PREFACE = """# All figures

`bench/report docs` writes this page from [one run](results.json). [Performance](../performance.md) says what the
figures mean for a program, and has their [method](../performance.md#method).

Times are medians, and ± is half the range between the quartiles. cudag has default options unless one is named. The
last number in a benchmark's name is usually its nodes. Where the baseline is only the common method, and raw code can
do the same job in a better way, that stands beside it as an expert's.

"""


def cost(results: Results, benchmark: str, contender: str) -> str:
    def first_of(*parts: str) -> str:
        found = (results.figure(benchmark, f"{contender}.{part}") for part in parts)
        return next((digits(figure.value) for figure in found if figure), "")

    if not contender:
        return ""
    host = first_of("total", "host")
    step = first_of("step") if host else first_of("step", "device")
    if not host and not step:
        return "not measured"
    times = f"{f'**{host}**' if host else '–'} / {step or '–'}"
    return "<br>".join(filter(None, [times, way(benchmark, contender)]))


def missing_costs(results: Results) -> list[str]:
    return [cells[2] for cells in COSTS if cells[2] not in results.benchmarks]


def cost_table(results: Results, *, headlines_only: bool) -> str:
    lines = ["| Step | cudag | cudag, another way | The common way | An expert's way |", "|---|---|---|---|---|"]
    for headline, step, benchmark, *contenders in COSTS:
        if benchmark in results.benchmarks and (headline == "yes" or not headlines_only):
            lines.append(f"| {' | '.join([step, *(cost(results, benchmark, who) for who in contenders)])} |")
    return "\n".join([results.machine() + COSTS_LEGEND, "", *lines, ""])


def missed_targets(results: Results) -> str:
    """One line for each target that some benchmark misses, with the worst of them."""
    by_target: dict[object, list[tuple[float, str, bool]]] = {}
    for row in results.rows():
        if row.target.rule:
            outcome = row.ratio() or str(row.figure)
            by_target.setdefault(row.target, []).append((row.quotient(), outcome, row.verdict == "MISSED"))
    lines = ["| Work | Measure | Against | Target | Missed in | At worst |", "|---|---|---|---|---|---|"]
    for row in {row.target: row for row in results.rows() if row.verdict == "MISSED"}.values():
        cases = by_target[row.target]
        work = ", ".join(filter(None, [row.target.work, way(row.benchmark, row.target.figure)]))
        against = way(row.benchmark, row.baseline.name) or row.baseline.name.split(".")[0] if row.baseline else ""
        count = f"{sum(missed for _, _, missed in cases)} of {len(cases)}"
        cells = [work, measure(row.target.figure), against, str(row.target.rule), count, max(cases)[1]]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([results.tally(), *lines, ""]) if len(lines) > 2 else results.tally()


def figures_page(results: Results) -> str:
    return f"{FIGURES_PREFACE}{results.report()}"
