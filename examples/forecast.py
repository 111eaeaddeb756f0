"""Forecast a shop's daily sales from its dates and offers, and check the forecast. The data is made up."""

from datetime import date

import numpy as np
import polars as pl

from downslope import AdditiveRegressor

random = np.random.default_rng(0)
day = pl.date_range(date(2022, 1, 1), date(2025, 3, 31), eager=True)
offer = random.random(len(day)) < 0.1
growth, summer = np.arange(len(day)) / 20, -30 * np.cos(2 * np.pi * day.dt.ordinal_day().to_numpy() / 365)
usual = 200 + growth + summer + np.where(day.dt.weekday() == 6, 60, 0) + 40 * offer
shop = pl.DataFrame({"day": day, "offer": offer, "sales": random.normal(usual, 10).round()})

# A forecast is judged on later days than it was fitted to.
past, future = shop.filter(pl.col("day").dt.year() < 2025), shop.filter(pl.col("day").dt.year() == 2025)

# The date alone gives a trend, a weekday and a season.
model = AdditiveRegressor().fit(past, "sales")
print(model.summary())
print(model.effect("day (weekday)"))

low, high = model.predict_interval(future, level=0.9).T
forecast = future.with_columns(forecast=model.predict(future), low=low, high=high)
print(forecast.head(7))

error = (forecast["forecast"] - forecast["sales"]).abs().mean()
inside = forecast["sales"].is_between(forecast["low"], forecast["high"]).mean()
print(f"Over {len(future)} days it is off by {error:.1f} a day, and {inside:.0%} of them are in their range.")
