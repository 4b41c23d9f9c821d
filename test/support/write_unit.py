#!/usr/bin/env python3
"""Writes a translation unit that includes test files: write_unit.py OUTPUT INPUT..."""

import sys
from pathlib import Path

TEST = Path(__file__).resolve().parent.parent

names = (Path(name).resolve().relative_to(TEST) for name in sys.argv[2:])
Path(sys.argv[1]).write_text("".join(f'#include "{name}"\n' for name in names))
