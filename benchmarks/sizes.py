"""Each kind of linear model on tables of many sizes."""

from functools import partial

from benchmarks.linear import dense
from benchmarks.penalties import cross_validated, dense_lasso, huber, skewed

SHAPES = ((100, 5), (10_000, 20), (2000, 100), (100_000, 10), (1_000_000, 10))


def smooth(loss, solvers, shape, goal, name, classes=2):
    dense(loss, *shape, solvers, goal, name, classes)


MODELS = {
    "least squares": partial(smooth, "squared", "cholesky lstsq glum"),
    "logistic": partial(smooth, "log", "newton-cholesky glum liblinear lbfgs"),
    "softmax of 3 classes": partial(smooth, "log", "newton-cholesky newton-cg lbfgs", classes=3),
    "Poisson": partial(smooth, "poisson", "newton-cholesky glum lbfgs"),
    "gamma": partial(skewed, "gamma", 2),
    "Tweedie": partial(skewed, "tweedie", 1.5),
    "Huber": huber,
    "lasso": partial(dense_lasso, "squared"),
    "L1 logistic": partial(dense_lasso, "log"),
    "cross-validated ridge logistic": partial(cross_validated, 0),
}


def run(only: str) -> None:
    for model, problem in MODELS.items():
        for rows, columns in SHAPES:
            if only in (name := f"{model}, {rows:,} × {columns}"):
                problem((rows, columns), 10 if rows >= 1_000_000 else 2, name)
