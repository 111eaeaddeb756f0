"""Temperature scaling (Guo et al., 2017): one factor on the logits, fitted on the validation rows."""

import numpy as np

NEWTON_STEPS = 4


def best_logit_scale(raw: np.ndarray, target: np.ndarray, weight: np.ndarray, start: float) -> float:
    """The factor on `raw` (outputs, rows) with the lowest log loss, by Newton's method from `start`.

    A prior worth one row draws it to 1, so that it stays finite when every row is right.
    """
    logits = raw if len(raw) > 1 else np.concatenate([np.zeros_like(raw), raw])
    logits = logits - logits.max(axis=0)
    right, factor = float(logits[target.astype(np.intp), np.arange(len(target))] @ weight), start
    for _ in range(NEWTON_STEPS):
        odds = np.exp(factor * logits)
        total = odds.sum(axis=0)
        odds *= logits
        mean = odds.sum(axis=0) / total
        curvature = float(((odds * logits).sum(axis=0) / total - mean * mean) @ weight)
        step = (right - float(mean @ weight) + (1 / factor - 1)) / (curvature + 1 / factor**2)
        factor = min(max(factor + step, factor / 2), factor * 2)
        if not abs(step) > 0.05 * factor:
            break
    return factor
