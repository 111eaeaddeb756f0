"""The user's parameters (numbers and arrays, in dicts, lists or records) as one flat vector, and back."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from downslope.descent.point import Vector
from downslope.errors import InputError, nearest
from downslope.functions.autodiff.libraries import Library, library_of, to_numpy
from downslope.words import listing


@dataclass(frozen=True)
class Leaf:
    """One number or array, and where it lies in the flat vector."""

    name: str
    first: int
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Record(dict[Any, "Tree"]):
    """Named parts that are no plain dict: a named tuple, a dataclass, a namespace or another mapping."""

    def __init__(self, parts: dict[Any, "Tree"], kind: Any) -> None:
        super().__init__(parts)
        self.kind = kind

    def make(self, parts: dict[Any, Any]) -> Any:
        is_mapping = issubclass(self.kind, Mapping)
        return self.kind(parts) if is_mapping else self.kind(**parts)


Tree = Leaf | dict[Any, "Tree"] | list["Tree"] | tuple["Tree", ...]


@dataclass(frozen=True)
class Shape:
    """The layout of `start`. `library` is set when it holds JAX or torch arrays."""

    tree: Tree
    library: Library | None = None

    def build(self, flat: Any) -> Any:
        """Any kind of flat array, cut into the shape of `start`."""
        return _build(self.tree, flat)

    def shape(self, flat: Vector) -> Any:
        if self.library:
            return self.build(self.library.array(flat))
        return _build(self.tree, flat, plain=True)

    def name(self, position: int) -> str:
        leaf = next(leaf for leaf in _leaves(self.tree) if position < leaf.first + leaf.size)
        index = np.unravel_index(position - leaf.first, leaf.shape)
        return leaf.name + (f"[{', '.join(map(str, index))}]" if leaf.shape else "")

    def flatten(self, value: Any, what: str) -> Vector:
        """`value`, which must have the shape of `start`, as a flat vector of its own."""
        parts = list(_parts(self.tree, value, what))
        return parts[0].flatten() if len(parts) == 1 else np.concatenate(parts, axis=None)

    def positions(self, key: Any, option: str) -> range:
        """The positions that a name such as "w" or "w[2]", or an index, stands for."""
        leaves = list(_leaves(self.tree))
        size = leaves[-1].first + leaves[-1].size
        if isinstance(key, int | np.integer) and not isinstance(key, bool):
            if isinstance(self.tree, dict) and key in self.tree:
                return self.positions(str(key), option)
            if -size <= key < size:
                return range(key % size, key % size + 1)
            raise InputError(
                f"{option} names position {key}, but the positions of start go from 0 to {size - 1}."
            )
        wanted = f"params[{', '.join(map(str, key))}]" if isinstance(key, tuple) else str(key)
        inside = [
            leaf
            for leaf in leaves
            if leaf.name == wanted or leaf.name.startswith((f"{wanted}.", f"{wanted}["))
        ]
        if inside:
            return range(inside[0].first, inside[-1].first + inside[-1].size)
        name, _, index = wanted.removesuffix("]").rpartition("[")
        for leaf in leaves:
            if leaf.name == name:
                try:
                    at = leaf.first + int(np.ravel_multi_index(tuple(map(int, index.split(","))), leaf.shape))
                except ValueError:
                    raise InputError(
                        f"{option} names {wanted!r}, but {name!r} has the shape {leaf.shape}."
                    ) from None
                return range(at, at + 1)
        names = [leaf.name for leaf in leaves]
        known = f"has {listing(names)}" if isinstance(self.tree, dict) else "has no names: give a position"
        raise InputError(f"{option} names {key!r}, but start {known}.{nearest(key, names)}")


def read_start(start: Any) -> tuple[Shape, Vector]:
    parts: list[Vector] = []
    libraries: list[Library | None] = []
    size = 0

    def read(value: Any, name: str) -> Tree:
        nonlocal size
        if (named := _named_parts(value)) is not None:
            tree = {key: read(each, f"{name}.{key}" if name else str(key)) for key, each in named.items()}
            return Record(tree, type(value)) if _keeps_its_type(value) else tree
        if isinstance(value, list | tuple) and _is_ragged(value):
            branches = [read(each, f"{name or 'params'}[{at}]") for at, each in enumerate(value)]
            return tuple(branches) if isinstance(value, tuple) else branches
        libraries.append(library_of(value))
        parts.append(_numbers(value, f"start[{name!r}]" if name else "start"))
        size += parts[-1].size
        return Leaf(name or "params", size - parts[-1].size, parts[-1].shape)

    shape = Shape(read(start, ""), next(filter(None, libraries), None))
    if not size:
        raise InputError("start holds no numbers. Give a number, a sequence, an array or a dict of them.")
    flat = np.concatenate(parts, axis=None)
    check_finite(flat, shape, "start")
    return shape, flat


def check_finite(flat: Vector, shape: Shape, what: str) -> None:
    finite = np.isfinite(flat)
    if not finite.all():
        at = int(np.argmin(finite))
        raise InputError(f"{what} must be finite, but {shape.name(at)!r} is {flat[at]}.")


def _named_parts(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in fields(value) if each.init}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    return value if isinstance(value, Mapping) else None


def _keeps_its_type(value: Any) -> bool:
    """A mapping that cannot be made from a dict, such as a `defaultdict`, arrives as a dict."""
    if not isinstance(value, Mapping):
        return True
    try:
        return type(value) is not dict and list(cast(Any, type(value))(dict(value))) == list(value)
    except (TypeError, ValueError):
        return False


def _is_ragged(values: Any) -> bool:
    """Whether a list is one of separate parts, such as a layer's weights and biases, and not one array."""
    if all(isinstance(each, int | float) for each in values):
        return False
    if any(_named_parts(each) is not None or library_of(each) for each in values):
        return True
    try:
        np.shape(values)
    except ValueError:
        return True
    return False


def _numbers(value: Any, what: str) -> Vector:
    array = to_numpy(value)
    if array.dtype.kind == "O" and all(hasattr(each, "__float__") for each in array.flat):
        return array.astype(float)
    if array.dtype.kind not in "fiub":
        raise InputError(f"{what} must hold real numbers, not {value!r:.60}.")
    return array.astype(float, copy=False)


def _build(tree: Tree, flat: Any, plain: bool = False) -> Any:
    if isinstance(tree, dict):
        parts = {key: _build(branch, flat, plain) for key, branch in tree.items()}
        return tree.make(parts) if type(tree) is Record else parts
    if isinstance(tree, list | tuple):
        return type(tree)(_build(branch, flat, plain) for branch in tree)
    if not tree.shape:
        return float(flat[tree.first]) if plain else flat[tree.first]
    part = flat if tree.size == len(flat) else flat[tree.first : tree.first + tree.size]
    return part if len(tree.shape) == 1 else part.reshape(tree.shape)


def _leaves(tree: Tree) -> Iterator[Leaf]:
    if isinstance(tree, Leaf):
        yield tree
    else:
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from _leaves(branch)


def _parts(tree: Tree, value: Any, what: str) -> Iterator[Vector]:
    if isinstance(tree, dict):
        named = _named_parts(value)
        is_tuple = isinstance(tree, Record) and issubclass(tree.kind, tuple)
        if named is None and is_tuple and isinstance(value, Collection) and len(value) == len(tree):
            named = dict(zip(tree, value, strict=True))
        if named is None or named.keys() != tree.keys():
            raise InputError(
                f"{what} must be a dict with the keys {listing(tree)}, like start, not {value!r:.60}."
            )
        for key, branch in tree.items():
            yield from _parts(branch, named[key], what)
    elif isinstance(tree, list | tuple):
        if not isinstance(value, list | tuple) or len(value) != len(tree):
            raise InputError(f"{what} must be a list of {len(tree)} parts, like start, not {value!r:.60}.")
        for branch, each in zip(tree, value, strict=True):
            yield from _parts(branch, each, what)
    else:
        array = _numbers(value, what)
        if array.shape != tree.shape and array.squeeze().shape != tuple(
            size for size in tree.shape if size != 1
        ):
            raise InputError(
                f"{what} has the shape {array.shape} for {tree.name!r}, but start has {tree.shape}."
            )
        yield array
