"""Between flags and the library's options: their names, and values that are typed as lists or pairs."""

from typing import Any

from downslope.errors import InputError

_OTHER_NAMES = {
    "fit_intercept": "intercept",
    "categories": "category",
    "sample_weight": "weight",
    "weights": "weight",
    "offset": "exposure",
}


def flag_for(option: str, value: object = None) -> str:
    """One of the library's options, with any value, as it is typed here. See `words.option`."""
    flag = _OTHER_NAMES.get(option, option).replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    return f"--{flag}" if value is None or value is ... else f"--{flag} {value}"


def _number(text: str, option: str, form: str, typed: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{flag_for(option)} must be {form}, not {typed!r}.") from None


def _pairs(texts: list[str], option: str, form: str) -> dict[str, str]:
    """Split at the last '=', since the name of a level has one too: carrier=post=0."""
    pairs: dict[str, str] = {}
    for text in texts:
        name, _, value = map(str.strip, text.rpartition("="))
        if not name:
            raise InputError(f"{flag_for(option)} must be {form}, not {text!r}.")
        if pairs.setdefault(name, value) != value:
            raise InputError(f"{flag_for(option)} names {name!r} twice.")
    return pairs


def _numbers_by_name(texts: list[str], option: str, form: str) -> dict[str, float]:
    pairs = _pairs(texts, option, form).items()
    return {name: _number(value, option, form, f"{name}={value}") for name, value in pairs}


def _bounds(texts: list[str]) -> dict[str, tuple[float | None, ...]]:
    form = "NAME=LOW:HIGH, such as km=0:2 or km=0:"
    bounds: dict[str, tuple[float | None, ...]] = {}
    for name, value in _pairs(texts, "bounds", form).items():
        typed = f"{name}={value}"
        sides = tuple(_number(side, "bounds", form, typed) if side else None for side in value.split(":"))
        if len(sides) != 2 or not (None in sides or sides[0] <= sides[1]):  # type: ignore[operator]
            raise InputError(f"--bounds must be {form}, with the lower bound first, not {typed!r}.")
        bounds[name] = sides
    return bounds


def _widths(text: str) -> tuple[int, ...]:
    widths = text.strip("()[]").replace(",", " ").split()
    if not all(map(str.isdecimal, widths)):
        raise InputError(f"--hidden-layer-sizes must be whole numbers, such as 64,64, not {text!r}.")
    return tuple(map(int, widths))


def _class_weight(texts: list[str]) -> str | dict[str, float]:
    if texts == ["balanced"]:
        return "balanced"
    return _numbers_by_name(texts, "class_weight", "'balanced' or CLASS=WEIGHT")


def _column_pairs(texts: list[str]) -> Any:
    if len(texts) == 1 and (texts[0].isdecimal() or texts[0] == "auto"):
        return int(texts[0]) if texts[0].isdecimal() else "auto"
    for text in (each for each in texts if each.count(":") != 1):
        raise InputError(f"--pairs must be a number, or two columns as in area:town, not {text!r}.")
    return [tuple(map(str.strip, text.split(":"))) for text in texts]


PARSERS: dict[str, Any] = {
    "alpha": lambda text: "cv" if text.lower() == "cv" else _number(text, "alpha", "a number or 'cv'", text),
    "alphas": lambda text: [
        _number(each, "alphas", "numbers between commas", text) for each in text.split(",")
    ],
    "fixed": lambda texts: _numbers_by_name(texts, "fixed", "NAME=VALUE, such as intercept=6"),
    "start": lambda texts: _numbers_by_name(texts, "start", "NAME=VALUE, such as decay=0.5"),
    "bounds": _bounds,
    "class_weight": _class_weight,
    "hidden_layer_sizes": _widths,
    "pairs": _column_pairs,
    "monotone": lambda texts: {
        name: way.lower() for name, way in _pairs(texts, "monotone", "NAME=up or NAME=down").items()
    },
}
