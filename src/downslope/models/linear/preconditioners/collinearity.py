"""Which columns are sums of multiples of others, from the null space of the Hessian; and how to say so."""

import numpy as np

from downslope.descent.run import Finding
from downslope.models.linear.design.layout import ColumnLayout
from downslope.words import listing

PART = 1e-6  # The least entry of a unit null vector that is no round-off.
FEW_LEVELS, MOST_GROUPS = 3, 3  # Those that a message names one by one.


def dependent_groups(
    layout: ColumnLayout, null: np.ndarray, full: np.ndarray, eliminated: np.ndarray, coupling: np.ndarray
) -> np.ndarray:
    """For each of the design's columns, a number that it shares with those it depends on; 0 for none.

    The columns of `null` are directions over the `full` columns. Each moves the `eliminated` ones by
    `-coupling @ direction`.
    """
    axes, groups = np.linalg.qr(null)[0], np.zeros(layout.width, int)
    is_used = (np.linalg.norm(axes, axis=1) > PART) & (full > 0)
    used, moves = full[is_used], coupling @ axes
    axes, category = axes[is_used], layout.category_of[used]
    meets_eliminated = np.einsum("ij,jk,ik->i", axes, moves.T @ moves, axes) > PART**2
    is_linked = (np.abs(axes @ axes.T) > PART**2 * 1e3) | np.outer(meets_eliminated, meets_eliminated)
    is_linked |= (category[:, None] == category) & (category >= 0) | np.eye(len(used), dtype=bool)
    while (is_left := groups[used] == 0).any():
        found = is_linked[is_left.argmax()]
        while (more := is_linked[found].any(axis=0)).sum() > found.sum():
            found = more
        groups[used[found]] = used[found][0]
    if meets_eliminated.any():
        groups[eliminated[np.linalg.norm(moves, axis=1) > PART]] = groups[used[meets_eliminated][0]]
    return groups


def collinear_finding(layout: ColumnLayout, groups: np.ndarray) -> Finding:
    sentences, plain, every = [], [], [category.name for category in layout.categories]
    for group in np.unique(groups[groups > 0]):
        columns = np.flatnonzero(groups == group)
        category = layout.category_of[columns]
        levels = np.bincount(category[category >= 0], minlength=len(every))
        sizes = [each.size for each in layout.categories]
        if not len(every) or levels.max() < max(2, min(FEW_LEVELS + 1, sizes[levels.argmax()] - 1)):
            plain.append(columns)
            continue
        absorber = int(levels.argmax())
        others = [every[at] for at in np.flatnonzero(levels) if at != absorber]
        absorbed = [*layout.column_names(columns[category < 0][:100]), *others]
        verb, extent = "is" if len(absorbed) == 1 else "are", ", wholly or in part" * bool(others)
        sentences.append(
            f"{listing(absorbed)} {verb} absorbed by {every[absorber]!r}{extent}."
            if absorbed
            else f"The levels of {every[absorber]!r} repeat each other."
        )
    del sentences[MOST_GROUPS:]
    if plain:
        columns = np.sort(np.concatenate(plain))
        sentences.append(f"{listing(layout.column_names(columns[:12]), 12, len(columns))} repeat each other.")
    message = (
        f"{' '.join(sentences)} Some are exact sums of multiples of others. Predictions are not affected, "
        "but the data cannot tell their effects apart, so they get no p-values. Drop the spare ones."
    )
    return Finding("collinear", message)
