"""Link functions: how a raw prediction, which may be any number, relates to the expected target."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Link:
    """`raw_name` says in plain words what a raw prediction is.

    Effects that add up in it either add up in the target's own unit (`adds`), or multiply the expected
    target (`multiplies`), in which case an offset is the log of an exposure.
    """

    to_raw: Callable[[Any], Any]
    to_mean: Callable[[Any], Any]
    raw_name: str
    adds: bool = False
    multiplies: bool = False


def _same(values: Any) -> Any:
    return values


def _centred_logs(shares: Any) -> Any:
    """One logit for two classes; past that one for each, which sum to zero."""
    logs = np.log(np.maximum(shares, 1e-12))
    return logs - logs.mean() if len(logs) > 2 else logs[1:] - logs[0]


def _probabilities(logits: Any) -> Any:
    logits = logits if len(logits) > 1 else np.concatenate([np.zeros_like(logits), logits])
    odds = np.exp(logits - logits.max(axis=0))
    odds /= odds.sum(axis=0)
    return odds


IDENTITY = Link(_same, _same, "the prediction", adds=True)
LOG = Link(np.log, np.exp, "the log of the prediction", multiplies=True)
LOGIT = Link(_centred_logs, _probabilities, "the log odds")
