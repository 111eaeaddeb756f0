"""Mini-batches and `partial_fit` of the linear models, beside scikit-learn's SGD."""

import numpy as np
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import log_loss

from benchmarks.problems import correlated, target
from benchmarks.timing import best_time, show_row
from downslope import LinearClassifier


def in_chunks(model, X, y):
    for X_chunk, y_chunk in zip(np.array_split(X, 100), np.array_split(y, 100), strict=True):
        model.partial_fit(X_chunk, y_chunk, classes=[0, 1])
    model.predict(X[:1])
    return model


def run(only: str) -> None:
    X = correlated(1_000_000, 50)
    y = target(X, "log")
    best = LinearClassifier().fit(X, y).run_.loss
    contests = {
        "5 epochs of batches of 32, 1,000,000 × 50": (
            lambda: LinearClassifier(batch_size=32, epochs=5).fit(X, y),
            lambda: SGDClassifier("log_loss", max_iter=5, tol=None).fit(X, y),
            3,
        ),
        "partial_fit in 100 chunks, 1,000,000 × 50": (
            lambda: in_chunks(LinearClassifier(), X, y),
            lambda: in_chunks(SGDClassifier("log_loss"), X, y),
            2,
        ),
    }
    gaps = []
    for name, (ours, theirs, goal) in contests.items():
        ours()
        (our_time, model), (their_time, rival) = best_time(ours), best_time(theirs)
        show_row(name, our_time, "scikit-learn SGDClassifier", their_time, goal)
        ends = [f"{log_loss(y, each.predict_proba(X)) / best - 1:.2%}" for each in (model, rival)]
        gaps.append(f"{name}: {ends[0]} above the optimum's loss; the peer {ends[1]}.")
    print("", *gaps, sep="\n")
