"""Models: a net with its weights, preprocessing and class names."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import numbers
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _library as c
from ._frames import Pictures, Records, are_records, is_frame, with_pictures_as_frame
from ._nets import net_callback
from .arrays import Array, ArrayLike, as_array, formula, keep, pointers
from .contexts import Context, Handle, default_context
from .data import DATA_OPTIONS, FRAME_NAME, Data, _show_download, add_frame, data_options, target_kind
from .errors import FileError
from .measuring import Shapes, Summary, Timing, Tuning, summarize, time_step, tune_step
from .optimizers import SETTINGS, setting_code
from .params import BorrowedParams, Init, NetFunction, Params, init_struct
from .progress import Progress, progress_at, show, show_status

Inputs: TypeAlias = "npt.ArrayLike | Mapping[str, npt.ArrayLike] | Sequence[npt.ArrayLike]"
"""An array, [examples, ...]; or one for each of a model's inputs, by name or in order."""
Source: TypeAlias = "c.PathLike | Data | Inputs | Sequence[Any]"
"""A file, folder or named set; a `Data`; a data frame; arrays; or a list of paths or PIL images."""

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
    "class_weights",
    "disk_cache",
    "augment",
)
# To the library, 0 is the default of these and a negative number is none.
_AMOUNTS = ("cache", "crop_area", "rotate", "color", "erase", "mixup", "cutmix")
# The command's flags that have another name here.
_FLAGS = {
    "lr": "rate",
    "image_size": "shape, as (planes, height, width)",
    "val": "validation",
    "val_split": "validation",
}

_VALIDATION_SHARE = 0.1
_MOST_CLASSES = 1 << 20


@dataclass(frozen=True)
class ClassScores:
    """Of one class or label. A share of nothing is NaN."""

    precision: float
    recall: float
    f1: float
    examples: int


@dataclass(frozen=True)
class Metrics:
    """`loss` is the mean cross-entropy or squared error. What doesn't apply is NaN.

    `f1` and `auc` are means over `classes`. `baseline` is the accuracy of always guessing the commonest class, or the
    loss of always guessing the mean.
    """

    examples: int
    loss: float
    accuracy: float
    absolute_error: float
    f1: float = field(default=math.nan, compare=False)
    auc: float = field(default=math.nan, compare=False)
    r2: float = field(default=math.nan, compare=False)
    baseline: float = field(default=math.nan, compare=False)
    classes: Mapping[str, ClassScores] = field(default_factory=dict, compare=False, repr=False)


def _class_scores(examples: int, predicted: int, right: int) -> ClassScores:
    shares = (right, predicted), (right, examples), (2 * right, examples + predicted)
    precision, recall, f1 = (part / whole if whole else math.nan for part, whole in shares)
    return ClassScores(precision, recall, f1, examples)


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _amount(name: str, value: float | None) -> float:
    if value is not None and not value >= 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
    return 0 if value is None else value or -1


def _settings(values: Mapping[str, float]) -> Any:
    items = [c.struct("tn_setting_value", setting=setting_code(name), value=value) for name, value in values.items()]
    return (c.api.ctype("tn_setting_value") * len(items))(*items)


class Model(Handle):
    """`net` is a netdef, a built-in name, a file (saved model, ONNX, Caffe or DeepCL), or a function (params, x).

    "auto" is a net that `fit` chooses to suit its data. A pretrained timm model is "timm/NAME", "hf-hub:OWNER/NAME" or
    a folder.

    `weights` is a Caffe net's .caffemodel, or a safetensors file that fills parameters by name. `members` above 1 makes
    an ensemble. A model takes raw values, such as pixels from 0 to 255, as [examples, planes, height, width].
    """

    def __init__(
        self,
        net: c.PathLike | NetFunction = "auto",
        *,
        weights: c.PathLike | None = None,
        seed: int = 0,
        init: Init = "default",
        members: int = 1,
        context: Context | None = None,
    ) -> None:
        context = context or default_context()
        handler = context._callback("tn_download_handler", _show_download)
        options = c.struct(
            "tn_model_options", weights=weights, seed=seed, init=init_struct(init), members=members, on_download=handler
        )
        self._recipe: tuple[Any, dict[str, Any]] = (
            net,
            {"weights": weights, "seed": seed, "init": init, "members": members},
        )
        if callable(net):
            self._function = net_callback(context, net)
            pointer = context._call("tn_model_create", context, self._function, None, options)
        else:
            pointer = context._call("tn_model_open", context, net, options)
        self._own(context, pointer, "tn_model_free")
        self._is_automatic = self._call("tn_model_net") == b"auto"

    def _call(self, name: str, *arguments: Any) -> Any:
        with self.context._scope():
            return self.context._call(name, self, *arguments)

    def __repr__(self) -> str:
        return f"<tenon.Model {self.format} {c.decode(self._call('tn_model_net'))!r}>"

    def __reduce__(self) -> tuple[Any, ...]:  # type: ignore[override]
        """A pickle holds what `save` writes, and opens in the default context. A net's function goes by its name."""
        net, options = self._recipe
        is_new = self.format in ("netdef", "function") and not len(self._own_params()) and not options["weights"]
        if is_new:
            return functools.partial(type(self), **options), (net,)
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := Path(folder, "model.safetensors"))
            return _unpickle, (path.read_bytes(), net if callable(net) else None)

    def _copy(self) -> Model:
        rebuild, arguments = self.__reduce__()
        model: Model = rebuild(*arguments, context=self.context)
        return model

    def summary(self, shape: Shapes = None) -> Summary:
        """The layers, as `tenon summary` lists them. `shape` is one example's, or a dict by input or free length."""
        return summarize(self, shape)

    def bench(self, batch: int | None = None, shape: Shapes = None, *, infer: bool = False) -> Timing:
        """Times a step on random data, as `tenon bench` does. It runs on a copy, so the weights stay as they are."""
        return time_step(self._copy(), batch, shape, infer)

    def tune(
        self,
        batch: int | None = None,
        shape: Shapes = None,
        *,
        infer: bool = False,
        seconds: float = 60,
        out: c.PathLike | None = None,
    ) -> Tuning:
        """Searches for faster kernels for that step, as `tenon tune` does. All timings are added to the file `out`."""
        result = tune_step(self._copy(), batch, shape, infer, seconds)
        if out is not None:
            self.context._call("tn_save_tuning", self.context, out)
        return result

    @property
    def format(self) -> str:
        """Where the net came from: "netdef", "function", "timm", "onnx", "caffe" or "deepcl"."""
        return c.decode(self._call("tn_model_format"))

    @property
    def params(self) -> Params:
        """The parameters. Those of a netdef or function exist once it has been fitted or built."""
        unbuilt = self.format in ("caffe", "deepcl") and not self.context._call("tn_params_count", self._own_params())
        if unbuilt and self.shape and all(self.shape) and len(self.input_names) == 1:
            self._call("tn_model_build")
        return self._own_params()

    def _own_params(self) -> Params:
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
        count = self._call("tn_model_class_count")
        return [c.decode(self._call("tn_model_class_name", index)) for index in range(count)]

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

    def export(self, path: c.PathLike, bits: int | None = None) -> None:
        """Writes the model as one ONNX file, atomically; with `bits`, its large weights are rounded to 8 or 4."""
        if bits is None:
            self._call("tn_model_export", path)
        else:
            self._call("tn_model_export_quantized", path, bits, None)

    def set_normalization(self, mean: npt.ArrayLike = 0, deviation: npt.ArrayLike = 1) -> None:
        """Makes the net see (raw - mean) / deviation. Each is one number, or one for each plane or column."""
        means, deviations = np.array(np.broadcast_arrays(np.ravel(mean), np.ravel(deviation)), np.float64)
        self._call("tn_model_set_normalization", means.ctypes.data, deviations.ctypes.data, means.size)

    def _freeze(self, patterns: str | Sequence[str], frozen: bool) -> None:
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            if not self.params.freeze(pattern, frozen):
                raise ValueError(f"no parameter matches {pattern!r}")

    def _in_order(self, inputs: Sequence[ArrayLike], named_inputs: Mapping[str, ArrayLike]) -> list[ArrayLike]:
        names = self.input_names
        if len(inputs) > len(names) or named_inputs.keys() != set(names[len(inputs) :]):
            raise TypeError(f"the model's inputs are {names}")
        return [*inputs, *(named_inputs[name] for name in names[len(inputs) :])]

    def __call__(self, *inputs: ArrayLike, **named_inputs: ArrayLike) -> Array:
        """The formula for the first output, without any final softmax, in the mode of `params.begin`.

        Inputs are given as in `run`; a sole one may also be called `x`. With one input, the result is [batch, outputs].
        With several, it keeps its shape.
        """
        if not inputs and named_inputs.keys() == {"x"}:
            inputs, named_inputs = (named_inputs["x"],), {}
        given = self._in_order(inputs, named_inputs)
        if len(given) == 1:
            return formula("tn_model_forward", self, given[0])
        arrays = [as_array(value, self.context) for value in given]
        return formula("tn_model_forward_inputs", self, pointers(arrays), len(arrays), None, None)

    def run(self, *inputs: ArrayLike, **named_inputs: ArrayLike) -> dict[str, npt.NDArray[Any]]:
        """Computes all outputs, by name, from all inputs, given in order or by name."""
        return {name: array.numpy() for name, array in self.compute(*inputs, **named_inputs).items()}

    def compute(self, *inputs: ArrayLike, **named_inputs: ArrayLike) -> dict[str, Array]:
        """As `run`, but the outputs stay on the device, where they can be the next call's inputs."""
        arrays = [as_array(value, self.context) for value in self._in_order(inputs, named_inputs)]
        output_names = self.output_names
        outputs = (ctypes.c_void_p * len(output_names))()
        with self.context._scope():
            self.context._call("tn_model_compute", self, pointers(arrays), len(arrays), outputs, len(outputs))
            return {name: keep(self.context, pointer) for name, pointer in zip(output_names, outputs, strict=True)}

    def _arrays(self, source: Any) -> Any:
        """One array, or a dict of them. Only for a model with several inputs is a list one of arrays, not of rows."""
        names = self.input_names
        if len(names) > 1 and isinstance(source, tuple | list):
            if len(source) > len(names):
                raise ValueError(f"the data has {len(source)} arrays, but the model's inputs are {names}")
            return dict(zip(names, source, strict=False))
        if isinstance(source, Mapping):
            if self.format not in ("netdef", "function", "timm") or list(source) != names:
                # In the model's order, so that a run resumes whatever the dict's.
                return {name: source[name] for name in dict.fromkeys([*names, *source]) if name in source}
            source = source[names[0]]
        inputs = np.asarray(source)
        lacks_planes = inputs.ndim == 3 and len(self.shape) in (0, 3) and self.format in ("netdef", "timm")
        return inputs[:, None] if lacks_planes else inputs

    def _open(
        self, source: Any, targets: npt.ArrayLike | None, use: str, regression: bool | None = None, **options: Any
    ) -> Data:
        """The library fits any set to the model; a path or a frame is read that way from the start."""
        if isinstance(targets, str) and (_is_path(source) or is_frame(source)):
            targets, options = None, {"target": targets, **options}
        if targets is not None and (isinstance(source, Data) or _is_path(source)):
            raise TypeError("targets can only be given with an array of inputs")
        if _is_path(source):
            reading = data_options(self.context, use, regression, **options)
            return Data._adopt(self.context, self._call("tn_model_open_data", source, reading))
        if regression is None and self.is_regression:
            regression = True
        source = with_pictures_as_frame(source)
        if self.format == "netdef" and are_records(source) and list(source) != self.input_names:
            source = Records(source)
        if is_frame(source):
            reading = data_options(self.context, use, regression, **options)
            # To other nets, whole numbers have always counted their outputs.
            table = add_frame(reading, source, targets, regression, self._is_automatic or self.format == "timm")
            data = Data._adopt(self.context, self._call("tn_model_open_data", FRAME_NAME, reading), table)
            if isinstance(source, Pictures) and self.context._call("tn_data_format", data) != b"images":
                raise FileError(f"{source.paths[0]}: no such image; give words as a column of a data frame")
            return data
        if options:
            raise TypeError(f"{next(iter(options))!r} can only be given with a path or a data frame")
        if isinstance(source, Data):
            return source
        if targets is None and use != "predict":
            raise TypeError("an array of inputs needs an array of targets")
        return Data.from_arrays(self._arrays(source), targets, regression=regression, context=self.context)

    def _validation(self, train: Data, source: Any) -> Data | None:
        if isinstance(source, tuple | list):
            return self._open(source[0], source[1], "eval")
        if isinstance(source, Data | Mapping) or is_frame(source):
            return self._open(source, None, "eval")
        if source is None and not self.context._call("tn_data_has_validation", train):
            return None
        return Data._adopt(self.context, self.context._call("tn_data_open_validation", train, source))

    def fit(
        self,
        data: Source,
        targets: npt.ArrayLike | None = None,
        *,
        validation: c.PathLike | Data | tuple[Inputs, npt.ArrayLike] | float | None = None,
        epochs: int | None = None,
        batch: int | None = None,
        optimizer: str | None = None,
        rate: float | None = None,
        seed: int = 0,
        limit: int | None = None,
        regression: bool | None = None,
        freeze: str | Sequence[str] = (),
        train_only: str | Sequence[str] = (),
        progress: bool | Callable[[Progress], object] = True,
        **options: Any,
    ) -> list[Progress]:
        """Trains as `tenon train` does, with its defaults, and gives the state after each epoch.

        `validation` may also be (inputs, targets), or a share of `data` to hold out; by default it is the source's
        second split, if any, or for the automatic net a tenth. `limit` trains on only that many examples: the first,
        unless they are sorted. `freeze` and `train_only` take patterns, as `params.freeze` does, and last beyond the
        call. `options` are those of `Data`, further fields of tn_train_options, and the optimiser's settings;
        `class_weights` may also be a dict, and 0 turns `cache` or an amount of augmentation off. Ctrl-C, or an
        exception in `progress`, stops the run, after a checkpoint if `out` names a file.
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

        reading = {name: options.pop(name) for name in DATA_OPTIONS if name in options}
        fields = {name: options.pop(name) for name in _TRAIN_OPTIONS if name in options}
        fields |= {name: _amount(name, options.pop(name)) for name in _AMOUNTS if name in options}
        if unknown := [name for name in options if name not in SETTINGS]:
            known = ", ".join(sorted({*DATA_OPTIONS, *_TRAIN_OPTIONS, *_AMOUNTS, *SETTINGS}))
            advice = f"it is called {_FLAGS[unknown[0]]}" if unknown[0] in _FLAGS else f"the further ones are {known}"
            raise TypeError(f"unknown option {unknown[0]!r}; {advice}")
        if isinstance(fields.get("class_weights"), Mapping):
            fields["class_weights"] = ",".join(f"{name}={float(x)}" for name, x in fields["class_weights"].items())
        fields |= {"epochs": epochs, "batch": batch, "optimizer": optimizer, "rate": rate, "seed": seed}
        handler = self.context._callback("tn_progress_handler", report)
        run = c.struct(
            "tn_train_options", settings=_settings(options), setting_count=len(options), on_progress=handler, **fields
        )
        with self.context._interruptible(), self.context._training_precision():
            train, second = self._open(data, targets, "train", regression, **reading), validation
            if second is None and self._is_automatic and len(train) > 1:
                second = None if self.context._call("tn_data_has_validation", train) else _VALIDATION_SHARE
            if isinstance(second, numbers.Real):
                train, second = train._split("tn_train_split", float(second), run) if second else (train, None)
            train = train._limit(limit) if limit else train
            self._call("tn_model_adapt", train)
            if train_only:
                self._freeze("*", True)
            self._freeze(train_only, False)
            self._freeze(freeze, True)
            self._call("tn_train", train, self._validation(train, second), run)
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
        self,
        data: Source,
        targets: npt.ArrayLike | None = None,
        *,
        batch: int = 0,
        progress: bool = True,
        **options: Any,
    ) -> Metrics:
        """Scores the model; on a source with two splits, on the second. `options` are those of `Data`."""
        metrics = c.struct("tn_metrics")
        with self._watched(progress):
            examples = self._open(data, targets, "eval", **options)
            # An imported net may not know its outputs before this call. Pages that stay untouched cost nothing.
            room = max(_MOST_CLASSES, self.context._call("tn_data_target_size", examples))
            counts = np.zeros((room, 3), np.int64)
            self._call("tn_evaluate", examples, batch, metrics, counts.ctypes.data)
        classes = {}
        if not math.isnan(metrics.f1):
            names = self.class_names
            rows = counts[: len(names)].tolist()
            if self._call("tn_model_build") < len(names):  # a single output counts class 1
                totals = metrics.examples, metrics.examples, round(metrics.accuracy * metrics.examples)
                rows = [[total - one for total, one in zip(totals, rows[0], strict=True)], rows[0]]
            classes = {name: _class_scores(*row) for name, row in zip(names, rows, strict=True)}
        figures = ("examples", "loss", "accuracy", "absolute_error", "f1", "auc", "r2", "baseline")
        return Metrics(**{name: getattr(metrics, name) for name in figures}, classes=classes)

    def predict(
        self, data: Source, *, batch: int = 0, progress: bool = True, **options: Any
    ) -> npt.NDArray[np.float32]:
        """Each example's class probabilities, or its values in regression, as [examples, outputs]."""
        return self._rows("tn_predict", data, batch, progress, options)

    def embed(self, data: Source, *, batch: int = 0, progress: bool = True, **options: Any) -> npt.NDArray[np.float32]:
        """What the last layer of a timm model reads for each example, as [examples, features]."""
        return self._rows("tn_embed", data, batch, progress, options)

    def _rows(
        self, function: str, data: Source, batch: int, progress: bool, options: Mapping[str, Any]
    ) -> npt.NDArray[np.float32]:
        rows = bytearray()

        def take(_example: int, outputs: int, count: int) -> bool:
            rows.extend(ctypes.string_at(outputs, count * ctypes.sizeof(ctypes.c_float)))
            return True

        with self._watched(progress):
            examples = self._open(data, None, "predict", **options)
            self._call(function, examples, batch, self.context._callback("tn_prediction_handler", take), None)
        return np.frombuffer(rows, np.float32).reshape(len(examples), -1)

    def classify(self, data: Source, **options: Any) -> npt.NDArray[np.str_]:
        """The name of each example's likeliest class. `options` are those of `predict`."""
        if self.is_regression:
            raise TypeError("the model predicts values or several labels; call `predict`")
        likeliest = self.predict(data, **options).argmax(1)
        names: npt.NDArray[np.str_] = np.array(self.class_names)[likeliest]
        return names


def _unpickle(saved: bytes, function: NetFunction | None, context: Context | None = None) -> Model:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (path := Path(folder, "model.safetensors")).write_bytes(saved)
        return Model(function, weights=path, context=context) if function else Model(path, context=context)


def load(
    path: c.PathLike,
    weights: c.PathLike | None = None,
    context: Context | None = None,
    *,
    regression: bool | None = None,
) -> Model:
    """Opens a saved model, a pretrained timm model, or an ONNX, Caffe or DeepCL file.

    `weights` is as in `Model`. `regression` says that an imported net gives values, which its file doesn't tell.
    """
    if not os.path.exists(path) and not c.function("tn_is_pretrained")(c.encode(path)):
        raise FileError(f"{os.fspath(path)}: no such file")
    model = Model(path, weights=weights, context=context)
    if regression is not None:
        model._call("tn_model_set_target_kind", target_kind(regression))
    return model
