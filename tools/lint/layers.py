#!/usr/bin/env python3
"""Fails if a folder includes one that it must not depend on.

usage: layers.py [ROOT]
"""

import re
import sys
from pathlib import Path

FORBIDDEN = {"cupti": "preload", "viewer": "preload"}


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[2]
    found = [
        f"{path.relative_to(root)}:{number}: {folder}/ must not include {other}/"
        for folder, other in FORBIDDEN.items()
        for path in sorted((root / folder).rglob("*"))
        if path.is_file()
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if re.match(rf'\s*#\s*include\s*["<](\.\./)*{other}/', line)
    ]
    if found:
        print(*found, sep="\n")
        print("Move what both folders need to one below them, such as src/record or src/format.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
