"""The model file: safetensors arrays, with JSON and a checksum in the metadata. See docs/model-file.md."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from downslope.descent.history import History
from downslope.descent.point import Layout, Point
from downslope.descent.run import Finding, Run
from downslope.errors import InputError
from downslope.models.intervals.noise import Noise
from downslope.models.losses import restore_loss
from downslope.models.model import Arrays, Model
from downslope.saving import replacing
from downslope.tables.encoding import Encoding
from downslope.tables.formula.encoding import FormulaEncoding
from downslope.tables.ranges import Ranges

FORMAT = "downslope-model"
VERSION = 2
_KINDS = {kind: (f"{kind}.model", f"{kind.title()}Model") for kind in ("linear", "additive", "net")}
_RUN_FIELDS = ("kept_epoch", "stop", "evaluations", "settings", "story", "max_learning_rate")
_CURVES = ("loss", "validation_loss", "slope_size")


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    own, own_arrays = model.parts()
    run, run_arrays = _run_parts(model.run)
    if (moves := model.settled_moves()) is not None:
        own_arrays = own_arrays | {"moves": moves}
    own_arrays |= noise.arrays() if (noise := model.measured_noise()) else {}
    own_arrays |= {"ranges": model.ranges.stats} if model.ranges else {}
    classes = model.classes
    described = {
        "kind": model.kind,
        "encoding": model.encoding.to_json(),
        "loss": {"name": model.loss.name, "shape": model.loss.shape},
        "classes": None if classes is None else {"labels": classes.tolist(), "type": classes.dtype.str},
        "needs_offset": model.needs_offset,
        "offset_name": model.offset_name,
        "weight_name": model.weight_name,
        "options": {name: _pack(value) for name, value in model.options.items() if not _is_code(value)},
        "origin": model.origin,
        "run": run,
        "model": own,
    }
    text = json.dumps(described, default=lambda value: value.tolist())
    arrays = {name: np.ascontiguousarray(array) for name, array in (own_arrays | run_arrays).items()}
    metadata = {"format": FORMAT, "version": str(VERSION), "model": text, "sha256": _checksum(text, arrays)}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, metadata))


def load_model(path: str | os.PathLike[str]) -> Model:
    name = repr(os.fspath(path))
    damaged = InputError(f"{name} is not a downslope model, or it is damaged. Fit and save the model again.")
    Path(path).open("rb").close()  # The usual errors for a missing file or a folder.
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata["format"] != FORMAT:
                raise damaged
            if int(metadata["version"]) > VERSION:
                raise InputError(
                    f"{name} was saved by a newer downslope (format version {int(metadata['version'])}; this "
                    f"one reads up to {VERSION}). Upgrade downslope to open it."
                )
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        if int(metadata["version"]) < 1 or metadata["sha256"] != _checksum(metadata["model"], arrays):
            raise damaged
        return _restore(json.loads(metadata["model"]), arrays)
    except InputError:
        raise
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError) as error:
        raise damaged from error


def _restore(saved: dict[str, Any], arrays: Arrays) -> Model:
    module, name = _KINDS[saved["kind"]]
    kind: Any = getattr(import_module(f"downslope.models.{module}"), name)
    encoding = (FormulaEncoding if "formula" in saved["encoding"] else Encoding).from_json(saved["encoding"])
    classes = saved["classes"] and np.array(saved["classes"]["labels"], saved["classes"]["type"])
    loss = restore_loss(saved["loss"]["name"], saved["loss"]["shape"], 0 if classes is None else len(classes))
    own, layout = kind.restore(saved["model"], arrays, encoding, loss, classes)
    return kind(
        encoding=encoding,
        loss=loss,
        classes=classes,
        run=_restore_run(saved["run"], arrays, layout),
        needs_offset=saved["needs_offset"],
        offset_name=saved.get("offset_name"),
        weight_name=saved.get("weight_name"),
        options={name: _unpack(value) for name, value in saved["options"].items()},
        origin=saved["origin"],
        moves=arrays.get("moves"),
        ranges=Ranges(arrays["ranges"]) if "ranges" in arrays else None,
        noise=Noise.restore(arrays),
        **own,
    )


def _run_parts(run: Run) -> tuple[dict[str, Any], Arrays]:
    history = run.history
    points = [*history.points.values(), run.point]
    saved = {name: getattr(run, name) for name in _RUN_FIELDS}
    saved.update(findings=list(map(asdict, run.findings)), spacing=history.spacing)
    arrays = {f"run.{name}": np.array(getattr(history, name), float) for name in _CURVES}
    arrays["run.epochs"] = np.array([*history.points, run.kept_epoch], np.int64)
    arrays["run.params"] = np.array([point.params for point in points])
    arrays["run.slopes"] = np.array([point.slope for point in points])
    return saved, arrays


def _restore_run(saved: dict[str, Any], arrays: Arrays, layout: Layout) -> Run:
    curves = {name: arrays[f"run.{name}"].tolist() for name in _CURVES}
    held_out = curves["validation_loss"]
    *path, (_, result) = (
        (epoch, Point(params, curves["loss"][epoch], slope, held_out[epoch] if held_out else None))
        for epoch, params, slope in zip(
            arrays["run.epochs"].tolist(), arrays["run.params"], arrays["run.slopes"], strict=True
        )
    )
    history = History(layout, points=dict(path), spacing=saved["spacing"], **curves)
    findings = [Finding(**finding) for finding in saved["findings"]]
    return Run(history, result, findings=findings, **{name: saved[name] for name in _RUN_FIELDS})


def _checksum(text: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _is_code(option: Any) -> bool:
    """Callbacks, schedule functions and random generators are not data; they load as the default."""
    return callable(option) or isinstance(option, np.random.Generator | np.random.RandomState)


def _pack(option: Any) -> Any:
    """JSON has no tuples, and only text for keys."""
    if isinstance(option, Mapping):
        return {"dict": [[_pack(key), _pack(value)] for key, value in option.items()]}
    if isinstance(option, np.generic):
        return _pack(option.item())
    if option is None or isinstance(option, str | int | float):
        return option
    if not hasattr(option, "__iter__"):
        return str(option)
    return {"tuple" if isinstance(option, tuple) else "list": list(map(_pack, option))}


def _unpack(option: Any) -> Any:
    if not isinstance(option, dict):
        return option
    ((kind, items),) = option.items()
    if kind == "dict":
        return {_unpack(key): _unpack(value) for key, value in items}
    return (tuple if kind == "tuple" else list)(map(_unpack, items))
