#!/usr/bin/env python3
"""Fit the cost model's coefficients to files of `tenon tune`, and rewrite src/plan/schedule/coefficients.inc.

Build the model first, with `cmake --build build --target cost_model`. The fit is least squares on logarithms. What
counts most is how the schedules of one product compare; a weak pull keeps each coefficient near its present value, so
those that the timings don't bear on stay as they are. A third of the products is held out to judge the result.
"""

import argparse
import ctypes
import re
from pathlib import Path

import numpy as np
import numpy.typing as npt
from timings import Timing, by_problem

Reals = npt.NDArray[np.float64]
ROOT = Path(__file__).parents[1]
COEFFICIENT = re.compile(r"COEFFICIENT\((\w+), ([\d.e+-]+),")
SHORTEST_MICROSECONDS = 12  # below which the launch hides the kernel
ABSOLUTE_WEIGHT, PULL, OUTLIER = 0.3, 0.25, 0.15


class Model:
    def __init__(self, library: Path, groups: list[list[Timing]]) -> None:
        self.function = ctypes.CDLL(str(library)).predict_cycles
        self.function.restype = ctypes.c_double
        timings = [timing for group in groups for timing in group]
        self.calls = [(t.card.encode(), t.compute_units, t.problem.encode(), t.schedule.encode()) for t in timings]
        self.measured = np.array([timing.kernel for timing in timings])
        self.extra = np.array([timing.total - timing.kernel for timing in timings])
        self.product = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        self.device = np.unique([timing.device for timing in timings], return_inverse=True)[1]

    def cycles(self, values: Reals) -> Reals:
        array = (ctypes.c_double * len(values))(*values)
        return np.array([self.function(array, *call) for call in self.calls])

    def errors(self, values: Reals) -> Reals:
        """Logarithms of predicted over measured times, with each device's clock rate taken out."""
        return centred(np.log(self.cycles(values) / self.measured), self.device)

    def residuals(self, values: Reals) -> Reals:
        errors = self.errors(values)
        return np.concatenate([centred(errors, self.product), ABSOLUTE_WEIGHT * errors])

    def regret(self, values: Reals) -> float:
        """The time of the model's choices over that of the best schedules, as a geometric mean over products."""
        predicted, actual = self.measured * np.exp(self.errors(values)) + self.extra, self.measured + self.extra
        own = [self.product == product for product in np.unique(self.product)]
        return float(np.exp(np.mean([np.log(actual[i][predicted[i].argmin()] / actual[i].min()) for i in own])))

    def fit(self, start: Reals, free: list[bool]) -> Reals:
        """Gauss-Newton in the coefficients' logarithms, with less weight on outliers."""
        shifts = np.zeros(len(start))
        for _ in range(20):
            now = self.residuals(start * np.exp(shifts))
            moved = [self.residuals(start * np.exp(shifts + 0.02 * axis)) for axis in np.diag(free)]
            weights = 1 / np.sqrt(np.maximum(np.abs(now) / OUTLIER, 1))
            slopes = np.vstack([((np.array(moved) - now) / 0.02 * weights).T, PULL * np.eye(len(start))])
            step = np.linalg.lstsq(slopes, -np.concatenate([now * weights, PULL * shifts]), rcond=None)[0]
            shifts += np.clip(step / 2, -0.4, 0.4)
        return start * np.exp(shifts)


def centred(values: Reals, labels: npt.NDArray[np.intp]) -> Reals:
    return np.asarray(values - (np.bincount(labels, values) / np.bincount(labels))[labels])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model", type=Path, default=ROOT / "build/libcost_model.so")
    parser.add_argument("--coefficients", type=Path, default=ROOT / "src/plan/schedule/coefficients.inc")
    parser.add_argument("--only", default="", help="fit only the coefficients whose names match this pattern")
    args = parser.parse_args()
    text = args.coefficients.read_text()
    names, numbers = zip(*COEFFICIENT.findall(text), strict=True)
    start = np.array(numbers, float)
    free = [bool(re.search(args.only, name)) for name in names]
    groups = [g for g in by_problem(args.files) if len(g) > 1 and min(t.kernel for t in g) >= SHORTEST_MICROSECONDS]
    if len(groups) < 3:
        parser.error("the files hold too few products with several timings")
    everything, held_out = Model(args.model, groups), Model(args.model, groups[::3])
    if not everything.cycles(start).all():
        parser.error("the files name a card or an instruction that this version lacks")
    trial = Model(args.model, [group for i, group in enumerate(groups) if i % 3]).fit(start, free)
    print(f"{len(everything.calls)} timings of {len(groups)} products")
    print(f"held out, the model's choice takes {held_out.regret(start):.3f} of the best time now,", end=" ")
    print(f"and {held_out.regret(trial):.3f} refitted")
    fitted = dict(zip(names, everything.fit(start, free), strict=True))
    draft = args.coefficients.with_suffix(".new")
    draft.write_text(COEFFICIENT.sub(lambda m: f"COEFFICIENT({m[1]}, {float(f'{fitted[m[1]]:.3g}'):g},", text))
    draft.replace(args.coefficients)


if __name__ == "__main__":
    main()
