"""Reads the files that `tenon tune` writes."""

import re
from dataclasses import dataclass
from pathlib import Path

HEADING = re.compile(r"# Tuning by Tenon \S+ (\d+) compute units, .*?: (.*)")
TIMING = re.compile(r"(\S+) (.+) : (.+) : ([\d.]+) us, ([\d.]+) in all")


@dataclass(frozen=True)
class Timing:
    device: str
    compute_units: int
    card: str
    problem: str
    schedule: str
    kernel: float  # microseconds
    total: float  # with adding up the parts of a split product


def by_problem(paths: list[Path]) -> list[list[Timing]]:
    """The timings of each product in each search. Those of different searches had other epilogues or devices."""
    groups: dict[tuple[Path, int, str], list[Timing]] = {}
    for path in paths:
        search, device, units = 0, "", 0
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if heading := HEADING.fullmatch(line):
                search, units, device = number, int(heading[1]), heading[2]
            elif (found := TIMING.fullmatch(line)) and search:
                timing = Timing(device, units, found[1], found[2], found[3], float(found[4]), float(found[5]))
                groups.setdefault((path, search, timing.problem), []).append(timing)
            elif line.strip():
                raise SystemExit(f"{path}, line {number}: this is not a line of `tenon tune`")
    return list(groups.values())
