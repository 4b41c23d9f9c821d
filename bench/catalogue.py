"""What the text files of this folder say: which benchmarks exist, and what their contenders are called."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path


def read_table(name: str, columns: int) -> Iterator[tuple[str, list[str]]]:
    """Each line of a file of this folder as its cells, with the "## " heading that it stands under."""
    heading = ""
    for number, line in enumerate((Path(__file__).parent / name).read_text("utf-8-sig").splitlines(), 1):
        if line.startswith("## "):
            heading = line[3:].strip()
        elif line.strip() and not line.startswith("#"):
            cells = [cell.strip() for cell in line.split("|")]
            if len(cells) > columns:
                raise SystemExit(f"{name}:{number}: {len(cells)} cells, but the table has {columns} columns")
            yield heading, cells + [""] * (columns - len(cells))


@dataclass(frozen=True)
class Selection:
    """The options of cudag_bench that decide which benchmarks there are."""

    shapes: tuple[str, ...] = ("chain", "layers")
    sizes: tuple[int, ...] = (1_000, 10_000, 100_000)
    shares: tuple[int, ...] = (1, 10, 100)
    quick: bool = False

    def values(self, placeholder: str) -> list[str]:
        if part := re.fullmatch(r"smallest/(\d+)", placeholder):
            return [str(math.ceil(min(self.sizes) / int(part[1])))]
        word, _, bound = re.sub("[<>]=", " ", placeholder).partition(" ")
        sizes = sorted(size for size in self.sizes if not bound or size <= max(int(bound), min(self.sizes)))
        meanings: dict[str, list[str] | list[int]] = {
            "shape": list(self.shapes),
            "first_shape": [self.shapes[0]],
            "size": sizes,
            "smallest": sizes[:1],
            "largest": sizes[-1:],
            "share": [share for share in sorted(self.shares) if share >= int(bound or 0)],
        }
        return [str(value) for value in meanings.get(word, placeholder.split(","))]

    def expand(self, pattern: str) -> list[str]:
        innermost = re.search(r"\{([^{}]*)\}", pattern)
        if not innermost:
            return [pattern]
        before, after = pattern[: innermost.start()], pattern[innermost.end() :]
        return [name for value in self.values(innermost[1]) for name in self.expand(before + value + after)]

    def names(self) -> list[str]:
        rows = [cells for _, cells in read_table("benchmarks.txt", 3) if cells[1] == "yes" or not self.quick]
        return list(dict.fromkeys(name for cells in rows for name in self.expand(cells[0])))


QUICK = Selection(("chain",), (1_000, 10_000), (100,), quick=True)
WAYS = [cells for _, cells in read_table("ways.txt", 3)]


def way(benchmark: str, figure: str) -> str:
    """The words for the contender that `figure` belongs to. Empty if there are none."""
    contender = figure.split(".")[0]
    fitting = (words for names, who, words in WAYS if fnmatchcase(benchmark, names) and fnmatchcase(contender, who))
    return next(fitting, "")


def unit(figure: str) -> str:
    return "B" if figure.endswith("bytes") else "" if figure.endswith("count") else "µs"


def measure(figure: str) -> str:
    """What a figure counts, in words."""
    part = figure.removesuffix(".mean").rpartition(".")[2]
    words = {"total": "host, with the launch call", "step": "whole step", "launch": "launch call"}
    words |= {"queued": "launch call", "first": "host", "again": "host", "worst": "the longest step"}
    return "memory" if unit(figure) == "B" else words.get(part, part) + ", mean" * figure.endswith(".mean")
