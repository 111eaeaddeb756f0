"""The linear model: raw prediction = intercept + coefficients · columns + offset. Start at `fitting.py`.

`setup.py` reads the columns' statistics and picks the parametrisation (`design/`). A back end works out the
objective (`backends/`), a preconditioner its Hessian (`preconditioners/`), and a solver descends (`solver/`).
"""
