"""The charts of a fitted curve: the readings with the curve and its band, and the residuals."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from downslope.report.charts.loss_curve import on_axis
from downslope.report.charts.marks import BLUE, GREY, INK, STYLES, Span, Style, label, line, size_axis
from downslope.report.charts.predictions import row_dots
from downslope.report.charts.scene import Panel, Trace, moving
from downslope.report.curve.points import Points
from downslope.report.curve.wording import MOST_RIVALS, began_at_bottom
from downslope.report.trajectory import Trajectory
from downslope.words import number

GRID, FILM_GRID = 1200, 300  # Places at which the curve is drawn, besides the readings' own.
MOST_BARS, MOST_SLICES, MEANS = 300, 6, 100
# An axis is logarithmic if the upper quartile is this many times the lower. Evenly spaced values give 3.
LOG_X, LOG_Y = 8, 30
BAND = "If the curve has the right form, the band holds it at each place with a chance of 95%."
Axis = dict[str, Any]
Part = Callable[[Any], np.ndarray]


@dataclass(frozen=True, eq=False)
class Series:
    """Drawn readings that share one line: a `part` of the numbers, where the other columns are `held`."""

    name: str
    rows: np.ndarray
    part: Part
    held: dict[int, float]
    style: Style


def fit_panels(points: Points) -> list[Panel]:
    """The fit and its residuals, and then any further views."""
    plane = [_plane(points)] if np.iscomplexobj(points.fit.y) else []
    if series := _by_level(points):
        x, name = points.columns[points.main], points.names[points.main]
        return [_fit(points, series), _residuals(points, series, x, name), *plane]
    series = _in_parts(points, [("", points.drawn, {})])
    residuals = _residuals(points, series, points.fitted, f"the curve's {points.y_name}")
    slices = [_slice(points, at) for at in list(points.columns)[: MOST_SLICES * points.is_pointwise]]
    return [_agreement(points, series), residuals, *plane, *slices]


def film(points: Points, trajectory: Trajectory) -> list[Panel]:
    """The curve as the descent moved it, where one chart can show that."""
    series = _by_level(points)
    if began_at_bottom(points.fit) or not (series and points.is_pointwise and trajectory.has_path):
        return []
    series = [replace(each, rows=each.rows[:: math.ceil(len(points.drawn) / FILM_GRID)]) for each in series]
    x, axes, traces = points.columns[points.main], _axes(points), []
    frames = list(map(points.fit.history.layout.shape, trajectory.params))
    for each in series:
        grid = _grid(x[each.rows], axes["xaxis"], FILM_GRID)
        places = points.along(points.main, grid, each.held)
        curves = _near(each.part([points.curve(places, params) for params in frames]), axes["yaxis"])
        traces.append(_dots(points, each, on_axis(x[each.rows], axes["xaxis"]), points.fit.y[each.rows]))
        traces.append(line(on_axis(grid, axes["xaxis"]), moving(curves), each.style.colour, 2.5))
    return [Panel("film", "The curve on its way", traces, axes)]


def _by_level(points: Points) -> list[Series]:
    """A series for each setting of the columns besides the main one; none if there are too many."""
    others, drawn = [at for at in points.columns if at != points.main], points.drawn
    if not others:
        return _in_parts(points, [("", drawn, {})])
    table = np.column_stack([points.columns[at][drawn] for at in others])
    levels, which = np.unique(table, axis=0, return_inverse=True)
    if len(levels) * (1 + np.iscomplexobj(points.fit.y)) > len(STYLES):
        return []
    settings = [dict(zip(others, level, strict=True)) for level in levels]
    return _in_parts(
        points, [(_setting(points, held), drawn[which == at], held) for at, held in enumerate(settings)]
    )


def _setting(points: Points, held: dict[int, float]) -> str:
    return ", ".join(f"{points.names[at]} = {number(value)}" for at, value in held.items())


def _in_parts(points: Points, groups: list[tuple[str, np.ndarray, dict[int, float]]]) -> list[Series]:
    parts: dict[str, Part] = {"": np.real}
    if np.iscomplexobj(points.fit.y):
        parts = {"real part": np.real, "imaginary part": np.imag}
    styles = iter(STYLES)
    return [
        Series(label(", ".join(filter(None, (name, which)))), rows, part, held, next(styles))
        for name, rows, held in groups
        for which, part in parts.items()
    ]


def _fit(points: Points, series: list[Series]) -> Panel:
    fit, x, axes = points.fit, points.columns[points.main], _axes(points)
    rivals = fit.rivals[:MOST_RIVALS] if points.is_pointwise else []
    traces, has_band = [], False
    for each in series:
        if points.is_pointwise:
            grid = _grid(x[each.rows], axes["xaxis"], GRID)
            places = points.along(points.main, grid, each.held)
            curve, band = points.curve(places), points.band(places)
        else:
            grid, curve = x[each.rows], points.fitted[each.rows]
            band = points.band()[each.rows]
        dots = _dots(points, each, on_axis(x[each.rows], axes["xaxis"]), fit.y[each.rows], has_bars=True)
        traces += _with_band(dots, each, grid, curve, band, axes)
        has_band |= bool(np.isfinite(band).any())
        for at, rival in enumerate(rivals):
            values, style = (
                _near(each.part(points.curve(places, rival.params)), axes["yaxis"]),
                STYLES[at + 1],
            )
            colour, name = (
                (each.style if each.name else style).colour,
                f"rival {at + 1}" * (each is series[0]),
            )
            traces.append(line(on_axis(grid, axes["xaxis"]), values, colour, 1.5, style.dash, name))
    has_zero = axes["xaxis"].get("type") == "log" and x.min() == 0
    return Panel("fit", "The data and the curve", traces, axes).noting(
        BAND * has_band,
        "Each bar is one known error." * any("error_y" in each for each in traces),
        "Readings at 0 stand on the left edge." * bool(has_zero),
        "The curve is drawn only at the readings." * (not points.is_pointwise),
        _sample_note(points),
    )


def _with_band(
    dots: Trace, series: Series, grid: np.ndarray, curve: np.ndarray, band: np.ndarray, axes: dict[str, Axis]
) -> list[Trace]:
    """The band lies under the readings, and the curve over them."""
    x, colour, is_alone = on_axis(grid, axes["xaxis"]), series.style.colour, not series.name
    low, high = _near(series.part(band.T), axes["yaxis"])
    known = np.isfinite(low) & np.isfinite(high)
    outline = np.append(x[known], x[known][::-1]), np.append(low[known], high[known][::-1])
    fill = line(*outline, colour, 0, name="95% band" * is_alone) | {
        "fill": "toself",
        "fillcolor": f"{colour}38",
    }
    drawn = line(x, _near(series.part(curve), axes["yaxis"]), colour, 2, name="curve" * is_alone)
    return [*[fill] * bool(known.any()), dots, drawn]


def _dots(points: Points, series: Series, x: np.ndarray, y: np.ndarray, has_bars: bool = False) -> Trace:
    style, sigma = series.style if series.name else replace(GREY, symbol="circle"), points.fit.sigma
    dots = row_dots(x, series.part(y), len(points.drawn), style, series.name or "readings")
    if has_bars and sigma is not None and len(points.drawn) <= MOST_BARS:
        lengths = series.part(sigma[series.rows]) if np.iscomplexobj(sigma) else sigma[series.rows]
        dots["error_y"] = {"array": lengths, "color": style.colour, "thickness": 1, "width": 0}
        dots["marker"]["size"] -= 2
    return dots | {"cliponaxis": False, "hovertemplate": "%{x:.6~g}, %{y:.6~g}<extra></extra>"}


def _residuals(points: Points, series: list[Series], x: np.ndarray, x_name: str) -> Panel:
    fit, misses, traces = points.fit, points.misses, []
    across = _axis(_parts(x), x_name, LOG_X if x is not points.fitted else LOG_Y)
    for each in series:
        places = each.part(x[each.rows]) if np.iscomplexobj(x) else x[each.rows]
        traces.append(_dots(points, each, on_axis(places, across), misses[each.rows]) | {"showlegend": False})
    caption = "Each reading less the curve. A pattern here means that the curve has the wrong shape."
    if len(fit.y) > len(points.drawn) and len(series) == 1:
        stretches = np.array_split(points.order if x is points.columns[points.main] else np.argsort(x), MEANS)
        middles, means = np.array([(x[rows[len(rows) // 2]], misses[rows].mean()) for rows in stretches]).T
        traces.append(line(on_axis(middles, across), means, BLUE.colour, 2))
        caption += " The line is their local mean, over all the readings."
    title = (
        "residual / error" if fit.sigma is not None else "weighted " * (fit.weights is not None) + "residual"
    )
    reach = np.abs(_parts(misses[points.drawn])).max()
    up = Span.around([-reach, reach]).axis(title, zeroline=True)
    return Panel("residuals", "The residuals", traces, {"xaxis": across, "yaxis": up}, caption)


def _agreement(points: Points, series: list[Series]) -> Panel:
    y, fitted = points.fit.y, points.fitted
    values = _parts(np.append(y[points.drawn], fitted[points.drawn]))
    axes = {"xaxis": _axis(values, f"the curve's {points.y_name}"), "yaxis": _axis(values, points.y_name)}
    traces = [
        _dots(points, each, each.part(fitted[each.rows]), y[each.rows], has_bars=True) for each in series
    ]
    ends = [values.min(), values.max()]
    traces.append(line(ends, ends, INK if series[0].name else BLUE.colour, name="curve"))
    caption = "The curve passes exactly through a reading that lies on the line."
    return Panel("fit", "The data against the curve", traces, axes, caption).noting(_sample_note(points))


def _slice(points: Points, at: int) -> Panel:
    """A partial residual plot: the curve along one column, and each reading's residual about that."""
    rows, name = points.drawn, points.names[at]
    x = points.columns[at][rows]
    held = {other: np.quantile(each[rows], 0.5, method="lower") for other, each in points.columns.items()}
    moved = points.curve(points.along(at, x, held)) + points.fit.residuals[rows]
    axes = {"xaxis": _axis(x, name, LOG_X), "yaxis": _axis(_parts(moved), points.y_name)}
    grid = _grid(x, axes["xaxis"], FILM_GRID)
    places, traces = points.along(at, grid, held), []
    for each in _in_parts(points, [("", rows, held)]):
        dots = _dots(points, each, on_axis(x, axes["xaxis"]), moved)
        traces += _with_band(dots, each, grid, points.curve(places), points.band(places), axes)
    setting = _setting(points, {other: value for other, value in held.items() if other != at})
    caption = f"At {setting}. Each reading is moved there, and keeps its distance from the curve."
    return Panel("slice", f"The curve along {name}", traces, axes, caption)


def _plane(points: Points) -> Panel:
    y, curve = points.fit.y[points.drawn], points.fitted[points.drawn]
    traces = [row_dots(y.real, y.imag, len(y), replace(GREY, symbol="circle"), "readings")]
    if len(points.columns) == 1:
        if points.is_pointwise:
            grid = _grid(points.columns[points.main][points.drawn], _axes(points)["xaxis"], GRID)
            curve = points.curve(points.along(points.main, grid, {}))
        traces.append(line(curve.real, curve.imag, BLUE.colour, name="curve"))
    else:
        traces.append(row_dots(curve.real, curve.imag, len(y), replace(BLUE, symbol="x"), "curve"))
    up = Span.around(y.imag).axis("imaginary part", scaleanchor="x")
    return Panel(
        "plane", "The complex plane", traces, {"xaxis": Span.around(y.real).axis("real part"), "yaxis": up}
    )


def _axes(points: Points) -> dict[str, Axis]:
    fit, rows = points.fit, points.drawn
    up = _axis(_parts(np.append(fit.y[rows], points.fitted[rows])), points.y_name)
    if fit.sigma is not None and len(rows) <= MOST_BARS and "type" not in up:
        reach = np.minimum(
            np.abs(fit.sigma[rows]), np.ptp(up["range"]) / 4
        )  # One huge bar must not flatten all.
        ends = [_parts(fit.y[rows]) + side * np.tile(reach, 1 + np.iscomplexobj(fit.y)) for side in (-1, 1)]
        up = Span.around([*np.ravel(ends), *_parts(points.fitted[rows])], 0.04).axis(up["title"]["text"])
    return {"xaxis": _axis(points.columns[points.main], points.names[points.main], LOG_X), "yaxis": up}


def _axis(values: np.ndarray, name: str, ratio: float = LOG_Y) -> Axis:
    """A zero, such as the dose of a control, is no bar to a logarithmic x."""
    positive = values[values > 0]
    low, high = np.quantile(positive, [0.25, 0.75]) if positive.size else (1, 1)
    axis = size_axis(
        values, label(name), high > ratio * low and (ratio == LOG_X or len(positive) == len(values))
    )
    size = np.abs(values).max()
    if 1e7 <= size < 1e15 and np.ptp(values) < 1e-3 * size:  # The ticks differ only in their last digits.
        axis |= {"exponentformat": "none", "nticks": 4}
    return axis | {"separatethousands": bool(size >= 1e4)}  # Years have no comma.


def _grid(x: np.ndarray, axis: Axis, size: int) -> np.ndarray:
    is_log = axis.get("type") == "log" and x.max() > 0
    return np.union1d(
        x, np.geomspace(x[x > 0].min(), x.max(), size) if is_log else np.linspace(x.min(), x.max(), size)
    )


def _near(values: np.ndarray, axis: Axis) -> np.ndarray:
    low, high = axis["range"]
    if axis.get("type") == "log":
        return np.clip(values, 10.0 ** (low - 3), 10.0 ** min(high + 3, 308))
    return Span(low, high).near(values)


def _parts(values: np.ndarray) -> np.ndarray:
    return np.append(values.real, values.imag) if np.iscomplexobj(values) else values


def _sample_note(points: Points) -> str:
    drawn, total = len(points.drawn), len(points.fit.y)
    note = f"Drawn are {drawn:,} of the {total:,} readings: most at random, and more at peaks and outliers."
    return note if drawn < total else ""
