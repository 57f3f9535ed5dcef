"""Models: a net with its weights, preprocessing and class names."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _library as c
from ._nets import net_callback
from .arrays import Array, ArrayLike, as_array, formula, keep, pointers
from .contexts import Context, Handle, default_context
from .data import Data, data_options
from .errors import FileError
from .optimizers import setting_code
from .params import BorrowedParams, Init, NetFunction, Params, init_struct
from .progress import Progress, progress_at, show, show_status

Source: TypeAlias = "c.PathLike | Data | npt.ArrayLike"
"""A file, folder or named set; a `Data`; or an array of inputs, [examples, ...]."""

_TRAIN_OPTIONS = (
    "schedule",
    "schedule_epochs",
    "schedule_factor",
    "smoothing",
    "shift",
    "flip",
    "in_order",
    "stream",
    "keep_best",
    "patience",
    "out",
    "resume",
    "checkpoint_seconds",
    "report",
)


@dataclass(frozen=True)
class Metrics:
    """`loss` is the mean cross-entropy or squared error. What doesn't apply is NaN."""

    examples: int
    loss: float
    accuracy: float
    absolute_error: float


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _fitted_shape(given: tuple[int, ...], wanted: tuple[int, ...]) -> tuple[int, ...]:
    """Flat rows fill any shape of their size, and a single plane needs no axis. A 0 in `wanted` is a free length."""
    if len(given) == 1 and given[0] == math.prod(wanted):
        return wanted
    shape = (1, *given) if len(given) == len(wanted) - 1 else given
    if len(shape) != len(wanted) or any(need not in (0, length) for need, length in zip(wanted, shape, strict=True)):
        raise ValueError(f"the model takes examples of shape {wanted}, but these have shape {given}")
    return shape


def _settings(values: Mapping[str, float]) -> Any:
    items = [c.struct("tn_setting_value", setting=setting_code(name), value=value) for name, value in values.items()]
    return (c.api.ctype("tn_setting_value") * len(items))(*items)


class Model(Handle):
    """`net` is a netdef, a built-in name, a file (saved model, ONNX, Caffe or DeepCL), or a function (params, x).

    `weights` is a Caffe net's .caffemodel, or a safetensors file that fills parameters by name. `members` above 1 makes
    an ensemble. A model takes raw values, such as pixels from 0 to 255, as [examples, planes, height, width].
    """

    def __init__(
        self,
        net: c.PathLike | NetFunction,
        *,
        weights: c.PathLike | None = None,
        seed: int = 0,
        init: Init = "default",
        members: int = 1,
        context: Context | None = None,
    ) -> None:
        context = context or default_context()
        options = c.struct("tn_model_options", weights=weights, seed=seed, init=init_struct(init), members=members)
        if callable(net):
            self._function = net_callback(context, net)
            pointer = context._call("tn_model_create", context, self._function, None, options)
        else:
            pointer = context._call("tn_model_open", context, net, options)
        self._own(context, pointer, "tn_model_free")

    def _call(self, name: str, *arguments: Any) -> Any:
        with self.context._scope():
            return self.context._call(name, self, *arguments)

    def __repr__(self) -> str:
        return f"<tenon.Model {self.format} {c.decode(self._call('tn_model_net'))!r}>"

    @property
    def format(self) -> str:
        """Where the net came from: "netdef", "function", "onnx", "caffe" or "deepcl"."""
        return c.decode(self._call("tn_model_format"))

    @property
    def params(self) -> Params:
        """The parameters. Those of a netdef or function exist once it has been fitted or built."""
        return BorrowedParams(self, lambda: c.function("tn_model_params")(self._pointer))

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one example: 0 for a free length, and empty while unknown."""
        return c.from_dims(self._call("tn_model_shape"))

    @property
    def is_regression(self) -> bool:
        return bool(self._call("tn_model_target_kind") == c.api.constants["TN_TARGET_VALUES"])

    @property
    def class_names(self) -> list[str]:
        return [c.decode(self._call("tn_model_class_name", index)) for index in range(self._call("tn_model_build"))]

    def _port_names(self, side: str) -> list[str]:
        ports = (self._call(f"tn_model_{side}", index) for index in range(self._call(f"tn_model_{side}_count")))
        return [c.decode(c.struct_at("tn_port", port).name) for port in ports]

    @property
    def input_names(self) -> list[str]:
        return self._port_names("input")

    @property
    def output_names(self) -> list[str]:
        return self._port_names("output")

    def build(self, shape: c.Dims, classes: int | Sequence[str] | None = None) -> None:
        """Creates the parameters for examples of this shape. `fit` does so from its data."""
        self._call("tn_model_set_shape", shape)
        if isinstance(classes, int):
            self._call("tn_model_set_classes", None, classes)
        elif classes is not None:
            self._call("tn_model_set_classes", (ctypes.c_char_p * len(classes))(*map(c.encode, classes)), len(classes))
        self._call("tn_model_build")

    def save(self, path: c.PathLike) -> None:
        """Writes the whole model as one safetensors file, atomically."""
        self._call("tn_model_save", path)

    def __call__(self, x: ArrayLike) -> Array:
        """The formula for the first output, without any final softmax, in the mode of `params.begin`."""
        return formula("tn_model_forward", self, x)

    def run(self, *inputs: ArrayLike, **named_inputs: ArrayLike) -> dict[str, npt.NDArray[Any]]:
        """Computes all outputs, by name, from all inputs, given in order or by name."""
        names, output_names = self.input_names, self.output_names
        if len(inputs) > len(names) or named_inputs.keys() != set(names[len(inputs) :]):
            raise TypeError(f"the model's inputs are {names}")
        given = [*inputs, *(named_inputs[name] for name in names[len(inputs) :])]
        arrays = [as_array(value, self.context) for value in given]
        outputs = (ctypes.c_void_p * len(output_names))()
        with self.context._scope():
            self.params.begin(training=False)
            self.context._call("tn_model_run", self, pointers(arrays), len(arrays), outputs, len(outputs))
            return {
                name: keep(self.context, pointer).numpy() for name, pointer in zip(output_names, outputs, strict=True)
            }

    def _open(self, source: Any, targets: npt.ArrayLike | None, use: str, regression: bool | None = None) -> Data:
        if isinstance(source, Data) or _is_path(source):
            if targets is not None:
                raise TypeError("targets can only be given with an array of inputs")
            if isinstance(source, Data):
                return source
            options = data_options(self.context, use, regression)
            return Data._adopt(self.context, self._call("tn_model_open_data", source, options))
        if targets is None and use != "predict":
            raise TypeError("an array of inputs needs an array of targets")
        inputs = np.asarray(source)
        if inputs.ndim > 1 and self.shape:
            inputs = inputs.reshape(len(inputs), *_fitted_shape(inputs.shape[1:], self.shape))
        elif inputs.ndim == 3 and self.format == "netdef":
            inputs = inputs[:, None]
        if regression is None and (self.is_regression or (use == "eval" and len(self.params))):
            regression = self.is_regression
        return Data.from_arrays(inputs, targets, regression=regression, context=self.context)

    def _validation(self, train: Data, source: Any) -> Data | None:
        if isinstance(source, tuple):
            return self._open(source[0], source[1], "eval")
        if isinstance(source, Data):
            return source
        if source is None and not self.context._call("tn_data_has_validation", train):
            return None
        return Data._adopt(self.context, self.context._call("tn_data_open_validation", train, source))

    def fit(
        self,
        data: Source,
        targets: npt.ArrayLike | None = None,
        *,
        validation: c.PathLike | Data | tuple[npt.ArrayLike, npt.ArrayLike] | float | None = None,
        epochs: int | None = None,
        batch: int | None = None,
        optimizer: str | None = None,
        rate: float | None = None,
        seed: int = 0,
        limit: int | None = None,
        regression: bool | None = None,
        progress: bool | Callable[[Progress], object] = True,
        **options: Any,
    ) -> list[Progress]:
        """Trains as `tenon train` does, with its defaults, and gives the state after each epoch.

        `validation` may also be (inputs, targets), or a share of `data` to hold out; by default it is the source's
        second split, if any. `limit` trains on only the first examples. `options` are further fields of
        tn_train_options, and the optimiser's settings. Ctrl-C, or an exception in `progress`, stops the run, after a
        checkpoint if `out` names a file.
        """
        for name, value in (("epochs", epochs), ("batch", batch), ("rate", rate), ("limit", limit)):
            if value is not None and not value > 0:
                raise ValueError(f"{name} must be positive, not {value}")
        history: list[Progress] = []

        def report(address: int) -> bool:
            state = progress_at(address)
            if state.event == "epoch":
                history.append(state)
            if progress:
                (progress if callable(progress) else show)(state)
            return True

        fields = {name: options.pop(name) for name in _TRAIN_OPTIONS if name in options}
        fields |= {"epochs": epochs, "batch": batch, "optimizer": optimizer, "rate": rate, "seed": seed}
        handler = self.context._callback("tn_progress_handler", report)
        run = c.struct(
            "tn_train_options", settings=_settings(options), setting_count=len(options), on_progress=handler, **fields
        )
        with self.context._interruptible(), self.context._training_precision():
            train = self._open(data, targets, "train", regression)
            self._call("tn_model_adapt", train)
            if isinstance(validation, float):
                train, validation = train.split(validation, seed)
            held_out = self._validation(train, validation)
            self._call("tn_train", train.subset(range(limit)) if limit and limit < len(train) else train, held_out, run)
        return history

    @contextlib.contextmanager
    def _watched(self, progress: bool) -> Iterator[None]:
        def report(done: int, total: int) -> bool:
            if progress:
                show_status(f"{done}/{total} examples" if done < total else "")
            return True

        handler = self.context._callback("tn_batch_handler", report)
        with self.context._interruptible():
            c.function("tn_model_set_batch_handler")(self._pointer, handler, None)
            try:
                yield
            finally:
                c.function("tn_model_set_batch_handler")(self._pointer, None, None)

    def evaluate(
        self, data: Source, targets: npt.ArrayLike | None = None, *, batch: int = 0, progress: bool = True
    ) -> Metrics:
        """Scores the model; on a source with two splits, on the second."""
        metrics = c.struct("tn_metrics")
        with self._watched(progress):
            self._call("tn_evaluate", self._open(data, targets, "eval"), batch, metrics, None)
        return Metrics(metrics.examples, metrics.loss, metrics.accuracy, metrics.absolute_error)

    def predict(self, data: Source, *, batch: int = 0, progress: bool = True) -> npt.NDArray[np.float32]:
        """Each example's class probabilities, or its values in regression, as [examples, outputs]."""
        rows = bytearray()

        def take(_example: int, outputs: int, count: int) -> bool:
            rows.extend(ctypes.string_at(outputs, count * ctypes.sizeof(ctypes.c_float)))
            return True

        with self._watched(progress):
            examples = self._open(data, None, "predict")
            self._call("tn_predict", examples, batch, self.context._callback("tn_prediction_handler", take), None)
        return np.frombuffer(rows, np.float32).reshape(len(examples), -1)


def load(path: c.PathLike, weights: c.PathLike | None = None, context: Context | None = None) -> Model:
    """Opens a saved model, or an ONNX, Caffe or DeepCL file. `weights` is a Caffe net's .caffemodel."""
    if not os.path.exists(path):
        raise FileError(f"{os.fspath(path)}: no such file")
    return Model(path, weights=weights, context=context)
