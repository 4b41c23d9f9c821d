"""What got worse between two runs."""

from fnmatch import fnmatchcase

from results import PEER_COLUMNS, Figure, Results
from targets import TARGETS


def moved(before: Figure, after: Figure, threshold: float) -> bool:
    """Whether two medians differ by more than `threshold` and by more than their spreads."""
    low, high = sorted((before.value, after.value))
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


def regressions(old: Results, new: Results, threshold: float) -> list[str]:
    """Between machines, times say nothing, and only failures and targets count."""
    found = [f"{name} failed: {cause}" for name, cause in new.failures.items() if name not in old.failures]
    if "unfinished" in new.context:
        found.append("the new run was stopped before its end")
    if not old.benchmarks.keys() & new.benchmarks.keys():
        found.append("the runs have no benchmark in common")
    earlier = {(row.target, row.benchmark): row for row in old.rows() if row.verdict == "met"}
    for row in new.rows():
        was = earlier.get((row.target, row.benchmark))
        if was and row.verdict == "MISSED" and row.quotient() > was.quotient() * (1 + threshold):
            found.append(f"{row.benchmark} now misses its target, {row.target.rule}")
    if not old.same_machine(new):
        return found
    for name in new.benchmarks:
        for after in new.figures(name):
            before = old.figure(name, after.name)
            if not before or after.spread is None or is_rivals(name, after.name):
                continue
            if after.value > before.value and moved(before, after, threshold):
                found.append(f"{name}: {after.name} rose from {before} to {after}")
    return found
