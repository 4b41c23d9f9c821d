#!/usr/bin/env python3
"""Writes a binary file as a C++ string literal: embed.py INPUT OUTPUT."""

import sys
from pathlib import Path

LINE_BYTES = 64

data = Path(sys.argv[1]).read_bytes()
lines = (data[start : start + LINE_BYTES] for start in range(0, len(data), LINE_BYTES))
Path(sys.argv[2]).write_text("".join('"' + "".join(f"\\x{byte:02x}" for byte in line) + '"\n' for line in lines))
