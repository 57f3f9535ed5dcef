"""A tape that has been seen, as a Tenon function. Formulas are built only when the library asks for them."""

from __future__ import annotations

import operator
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import tenon
from tenon import Array

from ._layouts import Layout, from_stored, to_stored

Number = bool | int | float
KEY = ("i64", True)
"""The kind of a random operator's key: the only integer that is expected to change."""
_MOST_PROGRAMS = 256
_NUMPY_TYPES = {"f32": np.float32, "f64": np.float64, "i64": np.int64}


@dataclass(eq=False)
class Operation:
    """What a tape lists, each followed by the numbers of the values that it reads. It makes `results` more.

    `numbers` has the type of each Python number that it takes, and whether that is expected to change.
    """

    name: str
    lower: Callable[[list[Array], list[Any]], list[Array]]
    reads: int = 0
    results: int = 1
    numbers: list[tuple[str, bool]] = field(default_factory=list)


@dataclass(eq=False)
class Input:
    """On a tape: the next of the arrays that it starts from."""

    layout: Layout


Record = Any
"""An `Operation`, an `Input`, or a value's number."""
Output = tuple[int, Layout]


def operations_of(records: Sequence[Record]) -> Iterator[Operation]:
    return (record for record in records if isinstance(record, Operation))


def evaluate(records: Sequence[Record], values: list[Array], inputs: Iterator[Array], numbers: Sequence[Any]) -> None:
    """Appends the formula for each value that the records make."""
    taken = 0
    for place, record in enumerate(records):
        if isinstance(record, Input):
            values.append(from_stored(next(inputs), record.layout))
        elif isinstance(record, Operation):
            operands = [values[number] for number in records[place + 1 : place + 1 + record.reads]]
            values += record.lower(operands, list(numbers[taken : taken + len(record.numbers)]))
            taken += len(record.numbers)


def _picker(places: list[int]) -> Callable[[Sequence[Any]], Any]:
    return operator.itemgetter(*places) if places else lambda _: ()


class Program:
    """Numbers are constants of its kernels until they change, and arguments from then on."""

    def __init__(self, records: Sequence[Record], outputs: Sequence[Output], numbers: Sequence[Number]) -> None:
        self.records, self.outputs = records, outputs
        self.names = tuple(operation.name for operation in operations_of(records))
        kinds = [kind for operation in operations_of(records) for kind in operation.numbers]
        self._types, self._varies = [name for name, _ in kinds], [varies for _, varies in kinds]
        self._prepare(numbers)

    def _prepare(self, numbers: Sequence[Number]) -> None:
        self._numbers = known = list(numbers)
        self._pick_fixed = _picker([place for place, varies in enumerate(self._varies) if not varies])
        self._fixed = self._pick_fixed(numbers)
        groups: dict[str, list[int]] = {}
        for place, name in enumerate(self._types):
            if self._varies[place]:
                groups.setdefault(name, []).append(place)
        self._arguments = [(_picker(places), tenon.zeros(len(places), name)) for name, places in groups.items()]
        records, outputs = self.records, self.outputs

        def build(*arrays: Array) -> list[Array]:
            given: list[Any] = list(known)
            for places, array in zip(groups.values(), arrays, strict=False):
                for position, place in enumerate(places):
                    given[place] = array[position]
            values: list[Array] = []
            evaluate(records, values, iter(arrays[len(groups) :]), given)
            return [to_stored(values[number], layout) for number, layout in outputs]

        self._function = tenon.Function(build)

    def learn(self, numbers: Sequence[Number]) -> str | None:
        """Takes numbers that have changed as arguments from now on, and names an operator that had one."""
        if self._pick_fixed(numbers) == self._fixed:
            return None
        owners = [operation.name for operation in operations_of(self.records) for _ in operation.numbers]
        changed = [
            place for place, old in enumerate(self._numbers) if old != numbers[place] and not self._varies[place]
        ]
        for place in changed:
            self._varies[place] = True
        self._prepare(numbers)
        return owners[changed[0]] if changed else None

    def run(self, inputs: list[Array], numbers: Sequence[Number], targets: list[Array]) -> None:
        for pick, array in self._arguments:
            with np.errstate(over="ignore"):
                array.write(np.array(pick(numbers), _NUMPY_TYPES[array.dtype]).reshape(-1))
        self._function.assign(targets, *(array for _, array in self._arguments), *inputs)


@dataclass(frozen=True)
class Compilation:
    """One time that work had to be planned. `kernels` is how many of its kernels were new to this process."""

    run: int
    operators: int
    kernels: int
    reason: str


class Programs:
    def __init__(self) -> None:
        self.known: OrderedDict[Any, Program] = OrderedDict()
        self.compilations: deque[Compilation] = deque(maxlen=_MOST_PROGRAMS)
        self.runs = 0

    def _reason_for(self, program: Program) -> str:
        for other in reversed(self.known.values()):
            if other.names == program.names:
                same_outputs = len(other.outputs) == len(program.outputs)
                return "other shapes, types or options" if same_outputs else "other tensors are still in use"
        return "new operators"

    def run(
        self,
        records: Sequence[Record],
        outputs: Sequence[Output],
        inputs: list[Array],
        numbers: Sequence[Number],
        targets: list[Array],
    ) -> None:
        key = (tuple(records), tuple(outputs))
        program = self.known.pop(key, None)
        if program:
            changed = program.learn(numbers)
            reason = f"a number changed in {changed}" if changed else "lengths settled, or the plan had been dropped"
        else:
            program = Program(*key, numbers)
            reason = self._reason_for(program)
        self.known[key] = program
        if len(self.known) > _MOST_PROGRAMS:
            self.known.popitem(last=False)
        context = tenon.default_context()
        plans, kernels = context.count("plans"), context.count("kernels")
        program.run(inputs, numbers, targets)
        self.runs += 1
        if context.count("plans") > plans:
            self.compilations.append(
                Compilation(self.runs, len(program.names), context.count("kernels") - kernels, reason)
            )


programs = Programs()
