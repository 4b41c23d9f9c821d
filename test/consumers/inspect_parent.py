#!/usr/bin/env python3
"""Checks that a parent project got only the library from cudag: inspect_parent.py BUILD_FOLDER."""

import json
import re
import sys
from pathlib import Path

build = Path(sys.argv[1])


def introspect(topic):
    return json.loads((build / "meson-info" / f"intro-{topic}.json").read_text())


def flags_for(source):
    commands = json.loads((build / "compile_commands.json").read_text())
    return next(entry["command"] for entry in commands if entry["file"].endswith(source)).split()


programs = [t["name"] for t in introspect("targets") if t["subproject"] and t["type"] == "executable"]
own_tests = ("plain", "ten_lines", "intercepted", "batched")
tests = [test["name"] for test in introspect("tests") if test["name"] not in own_tests]
log = (build / "meson-logs" / "meson-log.txt").read_text()
bystander = flags_for("bystander.cpp")
added = [flag for flag in flags_for("plain.cpp") if flag not in bystander and flag != "-std=c++20"]

unwanted = {
    "programs": programs,
    "tests": tests + [benchmark["name"] for benchmark in introspect("benchmarks")],
    "installed files": [path for path in introspect("installed").values() if "libcudag.so" not in path],
    "searches": re.findall(r"(?i)dependency (catch2|benchmark)", log),
    "warnings from Meson": re.findall(r"(?m)^.*(?:WARNING|DEPRECATION).*$", log),
    "flags for all its files": [flag for flag in bystander if re.match("-std|-Wextra|-O3|-fvisibility", flag)],
    "flags for the files that use cudag": [flag for flag in added if re.match("-(?!DCUDAG_HEADER_STAMP=)[DWOf]", flag)],
}
problems = [f"the parent got {what}: {found}" for what, found in unwanted.items() if found]
sys.exit("\n".join(problems) or None)
