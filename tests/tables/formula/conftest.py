import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """Each category's first level is also its largest, so statsmodels takes the same bases."""
    r, rows = np.random.default_rng(5), 900
    frame = pd.DataFrame({
        "a": r.choice(["a1", "a2", "a3"], rows, p=[0.5, 0.3, 0.2]),
        "b": r.choice(["b1", "b2"], rows, p=[0.6, 0.4]),
        "c": r.choice(["c1", "c2", "c3"], rows, p=[0.45, 0.3, 0.25]),
        "k": r.choice([7, 8, 10], rows, p=[0.5, 0.25, 0.25]),
        "x": r.normal(3, 1, rows),
        "z": r.lognormal(0, 0.5, rows),
        "years": r.uniform(0.5, 1, rows),
    })  # fmt: skip
    raw = 0.2 * frame.x + 0.5 * (frame.a == "a2") * (1 + (frame.b == "b2")) - 0.3 * np.log(frame.z)
    return frame.assign(y=np.exp(raw + r.normal(0, 0.3, rows)), n=r.poisson(frame.years * np.exp(raw)))
