"""Reads the JSON of a run, and makes tables of it."""

import glob
import json
import math
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from catalogue import measure, unit, way
from targets import TARGETS, Target

HEADS = ["Work", "Benchmark", "Measure", "cudag", "Baseline", "Ratio", "An expert's", "Target", "Result"]
PEER_COLUMNS = {"cudag": "cudag", "raw*": "Raw driver", "taskflow": "Taskflow", "cuda_core": "cuda.core"}

# The sizes that some benchmarks of 0.1.0 had, and did not say in their names.
SIZES_OF_0_1 = {r"run/for_each/\d+": 500, r"hazard/cost/\w+": 10_000, r"hazard/scale/\w+": 100_000, r"\w+/growth": 100}
STATISTICS = (".q1", ".q3", ".mean", ".samples")
MICROSECONDS = {"ns": 1e-3, "us": 1, "ms": 1e3, "s": 1e6}
NO_FIGURES = {"family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads", "iterations",
              "real_time", "cpu_time", "error_occurred", "skipped"}


def short_name(name):
    """A benchmark's name without what Google Benchmark appends."""
    return name.split("/iterations:")[0]


def present_name(name: str) -> str:
    return next((f"{name}/{size}" for old, size in SIZES_OF_0_1.items() if re.fullmatch(old, name)), name)


def cause_of_failure(benchmark: dict) -> str | None:
    """The label of cudag_bench names the contenders that failed. That of another program is advice."""
    label = benchmark.get("label", "")
    return benchmark.get("error_message") or (label if re.match(r"[\w ]+ failed: ", label) else None)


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
        amount = f"{digits(self.value)} {unit(self.name)}".strip()
        return amount + ("" if self.spread is None else f" ±{self.spread:.0%}")


@dataclass(frozen=True)
class Row:
    """One comparison in one benchmark."""

    target: Target
    benchmark: str
    figure: Figure | None
    baseline: Figure | None
    expert: Figure | None
    verdict: str

    def quotient(self) -> float:
        return self.figure.value / (self.baseline and self.baseline.value or 1)

    def ratio(self) -> str:
        both = self.figure and self.baseline
        return ratio(self.figure.value, self.baseline.value, unit(self.figure.name)) if both else ""

    def cells(self) -> list[str]:
        def named(figure: Figure | None, unnamed: str = "") -> str:
            return ", ".join(filter(None, [str(figure), way(self.benchmark, figure.name) or unnamed])) if figure else ""

        baseline = named(self.baseline, (self.target.baseline or "").split(".")[0])
        return [self.target.work, self.benchmark, measure(self.target.figure), named(self.figure), baseline,
                self.ratio(), named(self.expert), str(self.target.rule or ""), self.verdict]


class Results:
    def __init__(self, run):
        self.context = {fact: value for fact, value in run["context"].items() if value not in (None, "")}
        # With repetitions, Google Benchmark ends with their mean, median and deviation. The median counts.
        named = [(self.name_of(found), found) for found in run["benchmarks"]
                 if found.get("aggregate_name", "median") == "median"]
        for name, found in named:
            for key, value in found.items():
                is_figure = key.endswith((*STATISTICS, "bytes", "real_time")) or f"{key}.q1" in found
                if is_figure and not isinstance(value, int | float):
                    raise ValueError(f"{key} of {name} is {json.dumps(value)}, which is no number")
        self.benchmarks = dict(named)
        self.failures = {name: cause for name, found in named if (cause := cause_of_failure(found))}

    def name_of(self, benchmark: dict) -> str:
        name = benchmark["name"].removesuffix("_median" * ("aggregate_name" in benchmark))
        threads = re.search(r"/iterations:.*(/threads:\d+)", name)
        name = short_name(name) + (threads[1] if threads else "")
        return present_name(name) if "toolkit" in self.context else name

    @classmethod
    def load(cls, path):
        try:
            return cls(json.loads(path.read_bytes()))
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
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

    def had_no_gpu(self) -> bool:
        return not self.context.keys() & {"card", "driver"} and int(self.context.get("left_out", 0)) > 0

    def same_machine(self, other: "Results") -> bool:
        """A fact that one file leaves out is unknown, and so no difference."""
        facts = {"card", "driver", "toolkit", "processor", "num_cpus"} & self.context.keys() & other.context.keys()
        if any(one.had_no_gpu() and "card" in another.context for one, another in ((self, other), (other, self))):
            return False
        return all(str(self.context.get(fact)).split() == str(other.context.get(fact)).split() for fact in facts)

    def figures(self, benchmark: str) -> list[Figure]:
        found = self.benchmarks[benchmark]
        names = [key for key, value in found.items() if isinstance(value, int | float) and key not in NO_FIGURES]
        return [self.figure(benchmark, glob.escape(name)) for name in names if not name.endswith(STATISTICS)]

    def comparable(self, benchmark: str) -> dict[str, Figure]:
        """Times and sizes, with each mean that has a target. In a user's file, also Google Benchmark's time."""
        found = self.benchmarks.get(benchmark)
        if not found or found.get("error_occurred"):
            return {}
        figures = [figure for figure in self.figures(benchmark) if figure.spread is not None or unit(figure.name) == "B"]
        figures += [mean for target in TARGETS if target.figure.endswith(".mean")
                    and fnmatchcase(benchmark, target.benchmarks) and (mean := self.figure(benchmark, target.figure))]
        if "left_out" not in self.context and "real_time" in found:
            time = found["real_time"] * MICROSECONDS[found["time_unit"]]
            # A counter that repeats the time also has its spread, and so is the better one to compare.
            if not any(figure.spread is not None and math.isclose(figure.value, time) for figure in figures):
                figures.append(Figure("time", time, None))
        return {figure.name: figure for figure in figures}

    def machine(self):
        context = self.context
        facts = [str(context.get("card", "No GPU" if self.had_no_gpu() else "The file names no card"))]
        facts += [f"{fact} {context[fact]}" for fact in ("driver", "toolkit") if fact in context]
        if "processor" in context or "num_cpus" in context:
            facts.append(context.get("processor") or f"{context['num_cpus']} processors")
        text = ", ".join(facts) + "."
        if int(context.get("left_out", 0)) > 0:
            text += f" The {context['left_out']} benchmarks that need a GPU were left out."
        if "out_of_time" in context:
            text += f" The time limit left out {context['out_of_time']} benchmarks."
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
        expert = self.figure(benchmark, target.expert) if target.expert else None
        return Row(target, benchmark, figure, baseline, expert, verdict)

    def rows(self):
        rows = (self.row(target, name) for target in TARGETS for name in self.matching(target.benchmarks))
        return [row for row in rows if row]

    def topic_tables(self) -> list[str]:
        topics = {}
        for row in self.rows():
            topics.setdefault(row.target.topic, []).append(row.cells())
        return [f"## {topic}\n\n{table(HEADS, rows)}" for topic, rows in topics.items()]

    def other_table(self):
        """Every figure of the benchmarks that are in no comparison."""
        compared = {row.benchmark for row in self.rows()}
        rows = []
        for name, found in self.benchmarks.items():
            if name in compared:
                continue
            own = [[name, way(name, figure.name) or figure.name.rpartition(".")[0], measure(figure.name), str(figure)]
                   for figure in self.figures(name)]
            alone = f"{digits(found.get('real_time', 0))} {found.get('time_unit', '')}"
            if not own or "time" in self.comparable(name):
                rows.append([name, "", "time", "FAILED" if name in self.failures else alone])
            rows += own
        return f"## Other benchmarks\n\n{table(['Benchmark', 'Way', 'Measure', 'Figure'], rows)}" if rows else ""

    def tally(self):
        verdicts = [row.verdict for row in self.rows() if row.target.rule]
        return f"{verdicts.count('met')} of {len(verdicts)} targets are met.\n"

    def peer_table(self):
        names = [name for name in self.benchmarks if re.fullmatch(r"build/.*|update/.*/(one|100%)", name)]
        rows = [[name, *(str(self.figure(name, f"{peer}.host") or "") for peer in PEER_COLUMNS)] for name in names]
        rows = [row for row in rows if any(row[3:])]
        if not rows:
            return "No peer took part.\n" + (self.peer_versions() if "card" in self.context else "")
        return table(["Host time, without the launch call", *PEER_COLUMNS.values()], rows) + "\n" + self.peer_versions()

    def peer_versions(self):
        peers = [self.context[key] for key in ("taskflow", "peers") if key in self.context]
        return f"Peers: {', '.join(peers)}.\n" if peers else ""

    def report(self):
        sections = [self.machine(), *self.topic_tables(), self.other_table(), f"## Peers\n\n{self.peer_table()}",
                    self.tally()]
        sections += [f"FAILED {name}: {cause}\n" for name, cause in self.failures.items()]
        return "\n".join(filter(None, sections))


def ratio(figure, baseline, of="µs"):
    if min(figure, baseline) <= 0:
        return ""
    less, more = ("faster", "as long") if of == "µs" else ("less", "as much")
    return f"{digits(baseline / figure)}x {less}" if figure < baseline else f"{digits(figure / baseline)}x {more}"
