#!/usr/bin/env python3
"""Compares nvcc's time for ten lines of cudag and for a bare CUDA file: compile_time.py NVCC_FLAG...

It counts processor time and takes the best of several turns. Other load can only add time, so
a ratio over the limit gets more turns before it counts. A turn compiles the bare file several
times, so that both sides last about as long and are as likely to find a quiet moment.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

LIMIT = 5
FEWEST_TURNS = 2
MOST_TURNS = 12
BARE_RUNS = 4


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost(source):
    with tempfile.TemporaryDirectory() as scratch:
        start = processor_seconds()
        command = ["nvcc", "-std=c++20", *sys.argv[1:], "-c", Path(__file__).parent / source]
        subprocess.run([*command, "-o", f"{scratch}/out.o"], check=True)
        return processor_seconds() - start


cudag = bare = float("inf")
for turns in range(1, MOST_TURNS + 1):
    cudag = min(cudag, cost("ten_lines.cu"))
    bare = min(bare, sum(cost("bare.cu") for _ in range(BARE_RUNS)) / BARE_RUNS)
    if turns >= FEWEST_TURNS and cudag <= LIMIT * bare:
        break
print(f"ten lines of cudag {cudag:.2f} s, a bare CUDA file {bare:.2f} s, best of {turns}: "
      f"{cudag / bare:.1f} times, limit {LIMIT}")
sys.exit(cudag > LIMIT * bare)
