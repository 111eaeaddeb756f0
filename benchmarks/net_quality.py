"""The default net's test error and time on real tables, over those of its peers.

The tables and the peers' errors are in ../shared/data/tables. scikit-learn's MLP is timed here.
"""

import json
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import downslope
from benchmarks.timing import SHARED_DATA, best_time, show_row

TABLES = SHARED_DATA / "tables"
# For each peer, the goals for the median and for the worst of our error over theirs.
GOALS = {
    "sklearn_mlp": (0.80, 1.02),
    "sklearn_boosting": (0.95, 1.10),
    "catboost": (0.98, np.inf),
    "realmlp": (0.97, np.inf),
}


@dataclass(frozen=True)
class Split:
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    has_classes: bool

    def error(self, model) -> float:
        """RMSE, or log loss."""
        with warnings.catch_warnings(action="ignore", category=downslope.DescentWarning):  # Unseen levels.
            return self._error(model)

    def _error(self, model) -> float:
        if not self.has_classes:
            return float(np.sqrt(np.mean((model.predict(self.X_test) - self.y_test) ** 2)))
        chances = model.predict_proba(self.X_test)[self.y_test[:, None] == model.classes_]
        return float(-np.log(np.maximum(chances, 1e-7)).mean())

    def net(self, **options):
        face = downslope.NetClassifier if self.has_classes else downslope.NetRegressor
        return face(**options).fit(self.X, self.y)

    def mlp(self):
        numbers = make_pipeline(SimpleImputer(), StandardScaler())
        levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        prepare = make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")), remainder=levels
        )
        if self.has_classes:
            mlp = MLPClassifier(random_state=0)
        else:
            mlp = TransformedTargetRegressor(MLPRegressor(random_state=0), transformer=StandardScaler())
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return make_pipeline(prepare, mlp).fit(self.X, self.y)


def standard_split(name: str, seed: int = 0) -> Split:
    (about,) = (t for t in json.loads((TABLES / "tables.json").read_text()) if t["file"] == f"{name}.parquet")
    table = pd.read_parquet(TABLES / about["file"])
    return split_at_random(table, about["target"], about["task"] in ("binary", "multiclass"), seed)


def split_at_random(table: pd.DataFrame, target: str, has_classes: bool, seed: int = 0) -> Split:
    """A fifth of the rows are for the test."""
    X, y = table.drop(columns=target), table[target].to_numpy()
    test, train = np.split(np.random.default_rng(seed).permutation(len(X)), [len(X) // 5])
    return Split(X.iloc[train], y[train], X.iloc[test], y[test], has_classes)


def peer_errors() -> dict[str, dict[str, float]]:
    return json.loads((TABLES / "peers.json").read_text())["error"]


def show_errors(errors: dict[str, float], times: list[tuple[float, float]]) -> None:
    peers = peer_errors()
    ratios = {
        peer: {name: error / peers[name][peer] for name, error in errors.items() if peer in peers[name]}
        for peer in GOALS
    }
    print(f"\n| table | time | the MLP's | error | over {' | over '.join(GOALS)} |")
    print("|---" * (4 + len(GOALS)) + "|")
    for (name, error), (ours, theirs) in zip(errors.items(), times, strict=True):
        cells = (f"{ratios[peer][name]:.3f}" if name in ratios[peer] else "" for peer in GOALS)
        print(f"| {name} | {ours:.2f} s | {theirs:.2f} s | {error:.5g} | {' | '.join(cells)} |")
    for which, (title, summary) in enumerate({"median": np.median, "worst": np.max}.items()):
        found = {peer: summary(list(ratios[peer].values()) or [np.nan]) for peer in GOALS}
        cells = (f"{found[peer]:.3f}{', missed' * bool(found[peer] > GOALS[peer][which])}" for peer in GOALS)
        print(f"| {title} | | | | {' | '.join(cells)} |")


def run(only: str) -> None:
    if not TABLES.is_dir():
        return print("The tables in ../shared/data are not there.")
    downslope.NetRegressor().fit([[0.0], [1.0]], [0.0, 1.0])  # The wait for the compiler is timed apart.
    errors, times = {}, []
    for name in (name for name in peer_errors() if only in name):
        split = standard_split(name)
        (ours, net), (theirs, _) = best_time(split.net, 1.0), best_time(split.mlp, 1.0)
        errors[name] = split.error(net)
        times.append((ours, theirs))
    if times:
        ours, theirs = np.exp(np.log(times).mean(axis=0))
        show_row("default net, geometric mean", ours, "scikit-learn's MLP", theirs, 2)
        show_errors(errors, times)
    return None
