#!/usr/bin/env python3
"""Runs a program as it is and as linked with cudag-auto, and checks that both print the same.

usage: compare.py PLAIN LINKED EXPECTED CASE [ARGUMENT...]
EXPECTED is a pattern that the log of cudag-auto must match.
"""

import os
import re
import subprocess
import sys

SKIPPED = 77
plain, linked, expected, *case = sys.argv[1:]


def run(program):
    environment = {**os.environ, "CUDAG_LOG": "1"}
    done = subprocess.run([program, *case], env=environment, capture_output=True, text=True, timeout=300, check=False)
    if done.returncode == SKIPPED:
        print("skipped: there is no GPU")
        sys.exit(SKIPPED)
    print(done.stderr, end="")
    assert done.returncode == 0, f"{program} exited with {done.returncode} after printing {done.stdout[-500:]}"
    return done


wanted, got = run(plain), run(linked)
assert wanted.stdout, "the program printed nothing"
lines = zip(wanted.stdout.splitlines(), got.stdout.splitlines(), strict=False)
differing = [(one, other) for one, other in lines if one != other]
assert got.stdout == wanted.stdout, f"{len(differing)} lines differ, such as {differing[:4]}"
assert re.search(expected, got.stderr), f"the log does not match {expected}"
