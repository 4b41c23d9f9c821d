"""What got worse between two runs."""

from fnmatch import fnmatchcase

from catalogue import unit
from results import PEER_COLUMNS, Figure, Results
from targets import TARGETS

HEAP_NOISE = 4096  # Bytes. The growth of a heap that does not grow is a small number, and not a steady one.


def moved(benchmark: str, before: Figure, after: Figure, threshold: float) -> bool:
    """Whether two medians differ by more than `threshold` and by more than their spreads."""
    low, high = sorted((before.value, after.value))
    if unit(after.name) == "B":
        return high - low > max(HEAP_NOISE * ("growth" in benchmark), threshold * abs(low))
    return bool(low > 0 and high / low - 1 > max(threshold, (before.spread or 0) + (after.spread or 0)))


def is_rivals(benchmark: str, figure: str) -> bool:
    """Whether a figure is of code that cudag is only compared with."""
    targets = [target for target in TARGETS if fnmatchcase(benchmark, target.benchmarks)]
    own = [target.figure for target in targets]
    rivals = [pattern for target in targets for pattern in (target.baseline, target.expert) if pattern]
    if targets:
        rivals += [peer for peer in PEER_COLUMNS if peer != "cudag"] + ["whole"]

    def among(patterns: list[str]) -> bool:
        return any(fnmatchcase(figure.split(".")[0], pattern.split(".")[0]) for pattern in patterns)

    return among(rivals) and not among([*own, "cudag"])


def not_measured(old: Results, new: Results) -> list[str]:
    """What the new run could not measure. A benchmark that it was not asked for is no loss."""
    found = []
    if lost := sorted(old.benchmarks.keys() - new.benchmarks.keys()):
        if "out_of_time" in new.context:
            found.append(f"the new run ran out of time, and lacks {len(lost)} benchmarks, such as {lost[0]}")
        if new.had_no_gpu() and not old.had_no_gpu():
            found.append(f"the new run had no GPU, and lacks {len(lost)} benchmarks, such as {lost[0]}")
    for name, benchmark in new.benchmarks.items():
        ways = dict.fromkeys(figure.rpartition(".")[0] for figure in old.comparable(name))
        found += [f"{name} now leaves out {way}" for way in ways if f" Without {way}: " in benchmark.get("label", "")]
    return found


def regressions(old: Results, new: Results, threshold: float) -> list[str]:
    """Between machines, times say nothing, and only failures and targets count."""
    found = [f"{name} failed: {cause}" for name, cause in new.failures.items() if name not in old.failures]
    if "unfinished" in new.context:
        found.append("the new run was stopped before its end")
    if not old.benchmarks.keys() & new.benchmarks.keys():
        found.append("the runs have no benchmark in common")
    found += not_measured(old, new)
    earlier = {(row.target, row.benchmark): row for row in old.rows() if row.verdict == "met"}
    for row in new.rows():
        was = earlier.get((row.target, row.benchmark))
        if was and row.verdict == "MISSED" and row.quotient() > was.quotient() * (1 + threshold):
            found.append(f"{row.benchmark} now misses its target, {row.target.rule}")
    if not old.same_machine(new):
        if not any(row.target.rule for row in new.rows()):
            found.append("the machines differ, and no benchmark has a target, so nothing can be checked")
        return found
    for name in new.benchmarks:
        figures = old.comparable(name)
        for after in new.comparable(name).values():
            before = figures.get(after.name)
            if not before or is_rivals(name, after.name):
                continue
            if after.value > before.value and moved(name, before, after, threshold):
                found.append(f"{name}: {after.name} rose from {before} to {after}")
    return found
