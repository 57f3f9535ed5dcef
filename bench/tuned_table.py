#!/usr/bin/env python3
"""Make src/plan/tuned.inc, the shipped table of schedules, from the logs of `TENON_TUNE_LOG=1 tenon tune ...`.

usage: tuned_table.py LOG... > src/plan/tuned.inc
"""

import re
import sys
from pathlib import Path

TIMING = re.compile(r"timed (\d+): ([\d ]+): ([\d ]+): (\d+) ns")
# Below this, a launch costs as much as the kernel, and timings say little.
SHORTEST_NANOSECONDS = 25_000


def main() -> None:
    best: dict[tuple[int, ...], tuple[int, str]] = {}
    for path in sys.argv[1:]:
        for capability, problem, schedule, nanoseconds in TIMING.findall(Path(path).read_text()):
            key = (int(capability), *map(int, problem.split()))
            entry = (int(nanoseconds), schedule)
            best[key] = min(best.get(key, entry), entry)
    print("/* Made by bench/tuned_table.py: NVIDIA capability, GemmProblem, GemmSchedule. */")
    for (capability, *problem), (nanoseconds, schedule) in sorted(best.items()):
        if nanoseconds >= SHORTEST_NANOSECONDS:
            print(f"{{{capability}, {{{', '.join(map(str, problem))}}}, {{{', '.join(schedule.split())}}}}},")


if __name__ == "__main__":
    main()
