#!/usr/bin/env python3
"""Put the winners from files of `tenon tune` into src/plan/schedule/tuned.txt, the shipped table of schedules."""

import argparse
from pathlib import Path

from timings import by_problem

TABLE = Path(__file__).parents[1] / "src/plan/schedule/tuned.txt"
# Below this, a launch costs as much as the kernel, and timings say little.
SHORTEST_MICROSECONDS = 10
# The first timing is of the schedule that the planner chose. Another must beat it by more than noise.
LEAST_GAIN = 0.97


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--table", type=Path, default=TABLE)
    args = parser.parse_args()
    heading, *lines = args.table.read_text().splitlines()
    entries = dict(line.split(" : ") for line in lines)
    for timings in by_problem(args.files):
        best = min(timings, key=lambda timing: timing.total)
        if best.total >= SHORTEST_MICROSECONDS and len(timings) > 1 and not best.card.startswith("forced-"):
            winner = best if best.total < LEAST_GAIN * timings[0].total else timings[0]
            entries[f"{winner.card} {winner.problem}"] = winner.schedule
    draft = args.table.with_suffix(".new")
    draft.write_text("\n".join([heading, *(f"{key} : {entries[key]}" for key in sorted(entries))]) + "\n")
    draft.replace(args.table)


if __name__ == "__main__":
    main()
