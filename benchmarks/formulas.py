"""An actuary's job on Belgian motor claims, from the raw table to the errors, beside glum's formula."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from sklearn.metrics import mean_poisson_deviance

from benchmarks.contest import contest
from benchmarks.timing import SHARED_DATA
from downslope import LinearRegressor

BANDED = {"age": "ageph", "bm": "bm", "power": "power"}
FORMULAS = {
    "a few interactions": "poly(ageph, 3) + bm + log(power) * fuel + coverage * sex + agec + use + fleet",
    "many interactions": (
        "poly(ageph, 3) * sex + bm * coverage + log(power) * fuel * use + agec * coverage "
        "+ C(region) * (fuel + coverage + sex)"
    ),
    "583 postcodes": "poly(ageph, 3) * sex + bm * coverage + log(power) * fuel + C(postcode)",
    "a tariff of bands": (
        "C(age_band) * sex + C(bm_band) * coverage + C(power_band) * fuel + use + C(postcode)"
    ),
}


def ours(terms, table, errors="auto"):
    model = LinearRegressor("poisson", formula=f"nclaims ~ {terms}").fit(table, offset="log_years")
    model.summary(table, offset="log_years", errors=errors)
    return model


def glum(terms, table, robust, tol):
    model = GeneralizedLinearRegressor(
        family="poisson", formula=f"nclaims ~ {terms}", drop_first=True, gradient_tol=tol, robust=robust
    )
    return model.fit(table, offset=table["log_years"], store_covariance_matrix=True)


def deviance(table, model):
    return mean_poisson_deviance(table["nclaims"], model.predict(table, offset=table["log_years"]))


def run(word=""):
    path = SHARED_DATA / "tables" / "motor_claims_be.parquet"
    if not path.exists():
        return
    table = pd.read_parquet(path)
    table = table.assign(log_years=np.log(table["expo"]), region=table["postcode"] // 1000)
    table = table.assign(
        **{
            f"{name}_band": pd.qcut(table[column], 10, False, duplicates="drop")
            for name, column in BANDED.items()
        }
    )
    # A postcode with no claims has no finite coefficient, and so no optimum that both could reach.
    table = table[table.groupby("postcode")["nclaims"].transform("sum") > 0]
    table = table.astype(
        dict.fromkeys(["coverage", "sex", "fuel", "use", "fleet"], "category")
    )  # glum's best.
    # Our default here is a sandwich with leverage and degrees of freedom, which is more work than glum's.
    for (name, terms), errors in product(FORMULAS.items(), ("textbook", "auto")):
        if word in (problem := f"motor claims, {name}, {errors} errors"):
            peers = {"glum": partial(glum, terms, table, errors == "auto")}
            contest(problem, partial(ours, terms, table, errors), peers, partial(deviance, table), 5)
