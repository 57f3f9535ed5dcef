"""torch.compile(backend="tenon"). A graph is recorded operator by operator once. From then on it is one entry of the tape."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

import torch
from torch._dynamo.types import FrameAction, FrameExecStrategy
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from tenon import Array

from ._layouts import Layout, layout_of
from ._programs import KEY, Input, Operation, evaluate, operations_of
from ._random import next_key
from ._recording import cut_between_inferences, cut_between_passes
from ._tape import Buffer, as_on_cpu, buffer_of, tape
from ._transfers import is_on_device

_MOST_CAPTURES = 64
_alias = as_on_cpu(torch.ops.aten.as_strided.default)


class _Capture:
    """What running a graph added to the tape, for inputs of the same layouts."""

    def __init__(self, reads: list[int], first: int, start: int, numbers: int) -> None:
        self._reads, self._first = reads, first
        self._records, self._numbers = tape.records[start:], tape.numbers[numbers:]
        # Its constants must outlive their tensors.
        count = sum(isinstance(record, Input) for record in self._records)
        self._constants = [array.store() for array in tape.inputs[len(tape.inputs) - count :]]
        kinds = [kind for operation in operations_of(self._records) for kind in operation.numbers]
        self._keys = [place for place, kind in enumerate(kinds) if kind == KEY]
        self._results: list[int] = []

    def note_results(self, inputs: list[Buffer], outputs: Sequence[Any]) -> None:
        buffers = dict.fromkeys([*inputs, *(buffer_of(output) for output in outputs if is_on_device(output))])
        places = {buffer: place for place, buffer in enumerate(buffers)}
        self._written = []
        for buffer, place in places.items():
            if place >= len(inputs) or buffer.number != self._reads[place]:
                self._written.append((place, buffer.layout))
                self._results.append(buffer.number)
        self._outputs = [(places[buffer_of(x)], layout_of(x)) if is_on_device(x) else (None, x) for x in outputs]
        self._operation = Operation(
            "a compiled graph", self._lower, len(inputs), len(self._results), [KEY] * len(self._keys)
        )

    def _lower(self, inputs: list[Array], keys: list[Any]) -> list[Array]:
        values: list[Any] = [None] * self._first
        for number, x in zip(self._reads, inputs, strict=True):
            values[number] = x
        numbers = list(self._numbers)
        for place, key in zip(self._keys, keys, strict=True):
            numbers[place] = key
        evaluate(self._records, values, iter(self._constants), numbers)
        return [values[number] for number in self._results]

    def replay(self, inputs: dict[Buffer, torch.Tensor]) -> list[Any]:
        first = tape.append(
            self._operation, [tape.number_of(each) for each in inputs], [next_key() for _ in self._keys]
        )
        buffers, tensors = list(inputs), list(inputs.values())
        for number, (place, layout) in enumerate(self._written, first):
            if place >= len(inputs):
                buffers.append(Buffer(layout))
            tape.set_value(buffers[place], layout, number)
        outputs = []
        for source, output in self._outputs:
            if source is None:
                outputs.append(output)
            elif source < len(tensors):
                outputs.append(_view(tensors[source], output))
            else:
                tensors.append(tape.new_tensor(output, buffers[source]))
                outputs.append(tensors[source])
        return outputs


def _view(tensor: torch.Tensor, layout: Layout) -> torch.Tensor:
    view = _alias(tensor, layout.shape, layout.strides, layout.offset)
    return view if view.dtype == layout.dtype else view.view(layout.dtype)


def _signature(arguments: Sequence[Any], inputs: dict[Buffer, torch.Tensor]) -> tuple[Any, ...] | None:
    """None if a tensor is on the host, where the graph may do anything with it, or is sparse."""
    places: dict[Buffer, int] = {}
    key: list[Any] = []
    for value in arguments:
        if not isinstance(value, torch.Tensor):
            key.append(value)
        elif value.is_cpu or value.is_sparse:
            return None
        else:
            buffer = buffer_of(value)
            inputs.setdefault(buffer, value)
            key += (layout_of(value), buffer.layout, places.setdefault(buffer, len(places)))
    return tuple(key)


def _placements(arguments: Sequence[Any]) -> list[tuple[Buffer, Layout]]:
    return [(buffer_of(x), layout_of(x)) for x in arguments if is_on_device(x)]


def _is_random(node: torch.fx.Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def _draws_on_host(node: torch.fx.Node) -> bool:
    return _is_random(node) and not all(map(is_on_device, tree_leaves(node.meta.get("val"))))


def _compile_graph(graph: torch.fx.GraphModule, _examples: Any) -> Callable[[list[Any]], Any]:
    """A graph in which the host has a part, other than making constants, runs anew each time."""
    draws_on_host = any(map(_draws_on_host, graph.graph.nodes))
    captures: dict[tuple[Any, ...], _Capture] = {}

    def capture(key: tuple[Any, ...], inputs: dict[Buffer, torch.Tensor], arguments: list[Any]) -> Any:
        reads = [tape.number_of(buffer) for buffer in inputs]
        before, marks = (tape.epoch, tape.downloads), (tape.count, len(tape.records), len(tape.numbers))
        placements = _placements(arguments)
        tape.in_capture = True
        try:
            outputs = graph(*arguments)
        finally:
            tape.in_capture = False
        if any(torch.is_tensor(output) and (output.is_cpu or output.is_sparse) for output in outputs):
            return outputs
        for output in filter(is_on_device, outputs):
            tape.number_of(buffer_of(output))
        used = {record for record in tape.records[marks[1] :] if type(record) is int and record < marks[0]}
        is_closed = (tape.epoch, tape.downloads) == before and used <= set(reads) and len(set(reads)) == len(reads)
        is_closed &= placements == _placements(arguments)  # a replay can't repeat `x.data = y`
        if is_closed:
            if len(captures) >= _MOST_CAPTURES:
                del captures[next(iter(captures))]
            captures[key] = _Capture(reads, *marks)
            captures[key].note_results(list(inputs), outputs)
        return outputs

    def run(arguments: list[Any]) -> Any:
        with tape.lock:
            inputs: dict[Buffer, torch.Tensor] = {}
            key = _signature(arguments, inputs)
            cut_between_passes(inputs.values(), True)
            cut_between_inferences(graph, arguments)
            if key is None or draws_on_host:
                return graph(*arguments)
            return captures[key].replay(inputs) if key in captures else capture(key, inputs, arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _partition(joint: torch.fx.GraphModule, *rest: Any, **options: Any) -> Any:
    """Checkpointing keeps its random numbers, as PyTorch can draw them again only on its own devices."""
    from torch._functorch.partitioners import default_partition

    for node in filter(_is_random, joint.graph.nodes):
        for each in (node, *(user for user in node.users if user.target is operator.getitem)):
            if "recompute" in each.meta:
                each.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return default_partition(joint, *rest, **options)


def backend(graph: torch.fx.GraphModule, examples: Any, **_options: Any) -> Any:
    from torch._dynamo.backends.common import aot_autograd

    compile_both = aot_autograd(
        fw_compiler=_compile_graph,
        bw_compiler=_compile_graph,
        partition_fn=_partition,
        keep_inference_input_mutations=True,
    )
    return compile_both(graph, examples)


def _code_in(value: object) -> Iterator[CodeType]:
    """Of a function or class of this package, and of the functions within it."""
    if isinstance(value, CodeType):
        yield value
        parts: Iterable[object] = value.co_consts
    elif isinstance(value, staticmethod):
        parts = [value.__func__]
    elif isinstance(value, FunctionType | type) and value.__module__.startswith(f"{__package__}."):
        parts = [value.__code__] if isinstance(value, FunctionType) else vars(value).values()
    else:
        parts = []
    for part in parts:
        yield from _code_in(part)


def register() -> None:
    torch._dynamo.register_backend(backend, "tenon")
    # At a break in a graph, operators run as usual, and Dynamo would compile the Python that records them.
    # Marking the code adds no time to a call, unlike torch.compiler.disable.
    never = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
    modules = [module for name, module in list(sys.modules.items()) if name.rpartition(".")[0] == __package__]
    for value in (value for module in modules for value in vars(module).values()):
        for code in _code_in(value):
            torch._C._dynamo.eval_frame.set_code_exec_strategy(code, never)
