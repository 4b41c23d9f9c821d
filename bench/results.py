"""Reads the JSON of a run, and makes tables of it."""

import json
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from targets import TARGETS, AtMost

HEADS = ["Work", "Benchmark", "cudag, µs", "Baseline, µs", "Ratio"]
PEER_COLUMNS = {"cudag": "cudag", "raw*": "Raw driver", "taskflow": "Taskflow", "cuda_core": "cuda.core"}


def short_name(name):
    """A benchmark's name without what Google Benchmark appends."""
    return name.split("/iterations:")[0]


def failure(name, cause):
    return {"name": name, "error_occurred": True, "error_message": cause}


def parse_unfinished(text):
    """What Google Benchmark wrote, also if it was stopped between two benchmarks."""
    for ending in ("", "]}"):
        try:
            return json.loads(text + ending)
        except json.JSONDecodeError:
            continue
    return {"context": {}, "benchmarks": []}


def save(run, path):
    """Writes a benchmark to a line, with five digits to a figure."""

    def rounded(benchmark):
        return {key: float(f"{value:.5g}") if isinstance(value, float) else value for key, value in benchmark.items()}

    lines = ",\n".join(json.dumps(rounded(benchmark)) for benchmark in run["benchmarks"])
    path.write_text(f'{{"context": {json.dumps(run["context"])},\n"benchmarks": [\n{lines}\n]}}\n')


def digits(value):
    return f"{value:,.0f}" if abs(value) >= 100 or value == 0 else f"{value:.3g}"


def table(heads, rows):
    """Markdown whose columns line up in a terminal too."""
    rows = [[cell.replace("|", "\\|") for cell in row] for row in [heads, *rows]]
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    return "".join("| " + " | ".join(map(str.ljust, row, widths)) + " |\n" for row in rows)


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    spread: float | None  # Half the range between the quartiles, as a share of the median.

    def __str__(self):
        return digits(self.value) + ("" if self.spread is None else f" ±{self.spread:.0%}")


class Results:
    def __init__(self, run):
        self.context = run["context"]
        self.benchmarks = {short_name(benchmark["name"]): benchmark for benchmark in run["benchmarks"]}
        causes = {name: found.get("error_message") or found.get("label") for name, found in self.benchmarks.items()}
        self.failures = {name: cause for name, cause in causes.items() if cause}

    @classmethod
    def load(cls, path):
        try:
            return cls(json.loads(path.read_text()))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SystemExit(f"cannot read {path} as a result of bench/run: {error}") from None

    def matching(self, pattern):
        return [name for name in self.benchmarks if fnmatchcase(name, pattern)]

    def figure(self, benchmark, pattern):
        """The least figure that matches, or None."""
        found = self.benchmarks.get(benchmark, {})
        name = min((key for key in found if fnmatchcase(key, pattern)), key=found.get, default=None)
        if name is None:
            return None
        value = found[name]
        timed = f"{name}.q1" in found and value > 0
        return Figure(name, value, (found[f"{name}.q3"] - found[f"{name}.q1"]) / 2 / value if timed else None)

    def machine(self):
        context = self.context
        where = f"{context['card']}, driver {context['driver']}" if "card" in context else "No GPU"
        text = f"{where}, toolkit {context.get('toolkit', 'unknown')}, {context.get('processor', 'unknown processor')}."
        if int(context.get("left_out", 0)) > 0:
            text += f" The {context['left_out']} benchmarks that need a GPU were left out."
        if "unfinished" in context:
            text += " The run was stopped before its end."
        return text + "\n"

    def row(self, target, benchmark):
        figure = self.figure(benchmark, target.figure)
        baseline = self.figure(benchmark, target.baseline) if target.baseline else None
        complete = figure and (baseline or not target.baseline)
        if benchmark in self.failures:
            verdict = "FAILED"
        elif not complete:
            return None
        elif target.rule:
            verdict = "met" if target.rule.met(figure.value, baseline and baseline.value) else "MISSED"
        else:
            verdict = ""
        unit = f" {target.rule.unit}" if isinstance(target.rule, AtMost) and target.rule.unit != "µs" else ""
        return [target.work, benchmark, f"{figure}{unit}" if figure else "", str(baseline or ""),
                ratio(figure.value, baseline.value) if figure and baseline else "", str(target.rule or ""), verdict]

    def rows(self):
        rows = (self.row(target, name) for target in TARGETS for name in self.matching(target.benchmarks))
        return [row for row in rows if row]

    def target_table(self):
        return table([*HEADS, "Target", "Result"], [row for row in self.rows() if row[-2]])

    def other_table(self):
        return table(HEADS, [row[:-2] for row in self.rows() if not row[-2]])

    def tally(self):
        verdicts = [row[-1] for row in self.rows() if row[-2]]
        return f"{verdicts.count('met')} of {len(verdicts)} targets are met.\n"

    def peer_table(self):
        names = [name for name in self.benchmarks if re.fullmatch(r"build/.*|update/.*/(one|100%)", name)]
        rows = [[name, *(str(self.figure(name, f"{peer}.host") or "") for peer in PEER_COLUMNS)] for name in names]
        rows = [row for row in rows if any(row[3:])]
        if not rows:
            return "No peer took part.\n" + (self.peer_versions() if "card" in self.context else "")
        return table(["Host time, µs", *PEER_COLUMNS.values()], rows) + "\n" + self.peer_versions()

    def peer_versions(self):
        peers = [self.context[key] for key in ("taskflow", "peers") if key in self.context]
        return f"Peers: {', '.join(peers)}.\n" if peers else ""

    def report(self):
        sections = [self.machine(), self.other_table(), self.peer_table(), self.target_table(), self.tally()]
        sections += [f"FAILED {name}: {cause}\n" for name, cause in self.failures.items()]
        return "\n".join(sections)


def ratio(figure, baseline):
    if min(figure, baseline) <= 0:
        return ""
    return f"{digits(baseline / figure)}x faster" if figure < baseline else f"{digits(figure / baseline)}x as long"
