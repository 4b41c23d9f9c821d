#!/usr/bin/env python3
"""Checks that a library exports only what its headers mark CUDAG_API: check_exports.py LIBRARY INCLUDE."""

import re
import subprocess
import sys
from pathlib import Path

library, include = sys.argv[1:]
headers = "\n".join(path.read_text() for path in Path(include).rglob("*.hpp"))
classes = re.findall(r"(?:class|struct) CUDAG_API (\w+)", headers)
functions_and_variables = re.findall(r"CUDAG_API[^;{]*?(operator[^\s(]+|\w+)(?:\(|;|\[\w*\];)", headers)
public = set(classes + functions_and_variables)

command = ["nm", "--dynamic", "--defined-only", "--demangle", "--format=just-symbols", library]
symbols = subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout.splitlines()


def is_public(symbol):
    """Whether the class or the function that `symbol` belongs to is marked."""
    name = re.match(r"(?:[A-Za-z -]+ (?:for|to) )?cudag::((?:\w+::)*(?:operator[^\s(]+|~?\w+))", symbol)
    return name is not None and not public.isdisjoint(name[1].split("::"))


private = [symbol for symbol in symbols if not is_public(symbol)]
if private or not symbols:
    sys.exit("\n  ".join([f"of {len(symbols)} exported symbols, these are not public:", *private]))
print(f"{len(symbols)} exported symbols, all public")
