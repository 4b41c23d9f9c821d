"""The generated tables of the README and of docs/performance.md, and the page of all figures."""

import re
from collections.abc import Iterator
from pathlib import Path

from catalogue import read_table, way
from results import HEADS, Results, digits, ratio, table

GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
COMPARISON = "Against the faster"
NO_ROWS = "The published run has none of these benchmarks.\n"

FIGURES_PREFACE = """# All figures

`bench/report docs` writes this page from [one run](results.json). [Performance](../performance.md) says what the
figures mean for a program, and has their [method](../performance.md#method).

Times are medians, and ± is half the range between the quartiles. cudag has default options unless one is named. The
last number in a benchmark's name is usually its nodes. Where the baseline is only the common method, and raw code can
do the same job in a better way, that stands beside it as an expert's.

"""


def read_layouts() -> dict[str, list[list[str]]]:
    """The lines of each table of pages.txt, by the name of its marker. The first line has the heads."""
    layouts: dict[str, list[list[str]]] = {}
    for name, cells in read_table("pages.txt", 6):
        layouts.setdefault(name, []).append(cells)
    return layouts


LAYOUTS = read_layouts()


def cell(results: Results, benchmark: str, pattern: str) -> str:
    figure = results.figure(benchmark, pattern.removeprefix("+"))
    if figure is None:
        return "–"
    words = way(benchmark, figure.name) if pattern.startswith("+") else ""
    return "<br>".join(filter(None, [digits(figure.value), words]))


def comparison(results: Results, benchmark: str, patterns: list[str]) -> str:
    """Compares the last figure with the least of the others."""
    *others, own = (results.figure(benchmark, pattern) for pattern in patterns)
    baselines = [figure.value for figure in others if figure]
    return str(ratio(own.value, min(baselines))) if own and baselines else "–"


def page_table(results: Results, name: str) -> str:
    (first_head, _, *heads), *layout = LAYOUTS[name]
    heads = [head for head in heads if head]
    compares = heads[-1] == COMPARISON
    rows = []
    for words, benchmark, *all_patterns in layout:
        patterns = all_patterns[: len(heads) - compares]
        if not any(results.figure(benchmark, pattern.removeprefix("+")) for pattern in patterns):
            continue
        cells = [words, *(cell(results, benchmark, pattern) for pattern in patterns)]
        rows.append([*cells, comparison(results, benchmark, patterns)] if compares else cells)
    lines = [f"| {' | '.join(row)} |\n" for row in [[first_head, *heads], *rows]]
    lines.insert(1, "|---" + "|---:" * len(heads) + "|\n")
    return "".join(lines) if rows else NO_ROWS


def missing_benchmarks(results: Results) -> list[str]:
    """The benchmarks that pages.txt names and the run lacks."""
    named = {cells[1] for layout in LAYOUTS.values() for cells in layout[1:]}
    return sorted(named - results.benchmarks.keys())


def fill_page(page: Path, results: Results) -> None:
    """Rewrites the text between each pair of markers. The marker "machine" stands for the hardware."""

    def filled(match: re.Match[str]) -> str:
        if match[2] != "machine" and match[2] not in LAYOUTS:
            raise SystemExit(f"{page} has the marker {match[2]}, which is no table of bench/pages.txt")
        text = results.machine() if match[2] == "machine" else page_table(results, match[2])
        return f"{match[1]}\n{text}\n{match[3]}"

    page.write_text(GENERATED.sub(filled, page.read_text("utf-8")), "utf-8")


def topic_tables(results: Results) -> Iterator[str]:
    """The tables of `bench/report table`, without the project's own targets."""
    columns = HEADS.index("Target")
    topics: dict[str, dict[tuple[str, ...], list[str]]] = {}
    for row in results.rows():
        cells = row.cells()[:columns]
        # Several targets may judge one comparison, which is then shown once.
        topics.setdefault(row.target.topic, {}).setdefault(tuple(cells[1:5]), cells)
    for topic, rows in topics.items():
        yield f"## {topic}\n\n{table(HEADS[:columns], list(rows.values()))}"


def figures_page(results: Results) -> str:
    peers = f"## Peers\n\n{results.peer_table()}"
    sections = [results.machine(), *topic_tables(results), results.other_table(), peers]
    return FIGURES_PREFACE + "\n".join(filter(None, sections))
