"""The speed targets, each a rule over figures of one run.

targets.txt lists them.
"""

import re
from dataclasses import dataclass

from catalogue import read_table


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
        return f"at most {self.limit:,.10g} {self.unit}"


@dataclass(frozen=True)
class Target:
    """Gives a row for each benchmark whose name matches the pattern. Without a rule, it only informs."""

    work: str
    benchmarks: str
    figure: str
    baseline: str | None = None
    rule: Faster | Within | AtMost | None = None
    expert: str | None = None
    topic: str = ""


def parse_rule(text: str) -> Faster | Within | AtMost | None:
    number = r"(\d+(?:\.\d+)?)"
    if match := re.fullmatch(f"{number}x faster", text):
        return Faster(float(match[1]))
    if match := re.fullmatch(f"no slower|within (?=\\d)(?:{number}x)?(?: \\+ )?(?:{number} µs)?", text):
        return Within(float(match[1] or 1), float(match[2] or 0))
    if match := re.fullmatch(f"at most {number} ?(µs|B|)", text):
        return AtMost(float(match[1]), match[2])
    if text:
        raise SystemExit(f'targets.txt: "{text}" is no target; the head of that file has the forms')
    return None


TARGETS = [
    Target(work, benchmarks, figure, baseline or None, parse_rule(rule), expert or None, topic)
    for topic, (work, benchmarks, figure, baseline, expert, rule) in read_table("targets.txt", 6)
]
