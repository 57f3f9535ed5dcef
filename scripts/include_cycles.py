#!/usr/bin/env python3
"""Fails if folders of C sources include each other in a circle, whether taken one by one or with their subfolders."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def includes(top: Path) -> list[tuple[Path, Path]]:
    """Each pair is a folder, and one that it includes from."""
    return [
        (source.parent.relative_to(top), Path(name).parent)
        for source in top.rglob("*.[ch]")
        for name in re.findall(r'^#include "(.+)"', source.read_text(encoding="utf-8"), re.MULTILINE)
        if (top / name).exists()
    ]


def check(top: Path, depth: int) -> None:
    needs = defaultdict(set)
    for pair in includes(top):
        user, used = ("/".join(folder.parts[:depth]) for folder in pair)
        needs[user] |= {used} - {user}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        raise SystemExit(f"in {top.name}, these folders include each other: {' <- '.join(error.args[1])}") from None


if __name__ == "__main__":
    for name in ("src", "cli"):
        for depth in (1, 2, 3):
            check(ROOT / name, depth)
