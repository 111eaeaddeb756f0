"""Price motor policies: fit claims a year, and read off the tariff as ratios. The data is made up."""

import numpy as np
import polars as pl

from downslope import LinearRegressor

random, size = np.random.default_rng(0), 50_000
age, power, years = random.integers(18, 80, size), random.uniform(40, 200, size), random.uniform(0.1, 1, size)
area = random.choice(["country", "town", "city"], size)
by_area = np.select([area == "town", area == "city"], [1.25, 1.5], 1)
true_rate = 0.1 * np.where(age < 25, 1.8, 1) * (power / 100) ** 0.4 * by_area
policies = pl.DataFrame({"age": age, "power": power, "area": area, "log_years": np.log(years)})
policies = policies.with_columns(claims=random.poisson(true_rate * years))

# With the log of the exposure as the offset, the model is of claims a year.
formula = "claims ~ I(age < 25) + log(power / 100) + C(area, base='country')"
model = LinearRegressor("poisson", formula=formula).fit(policies, offset="log_years")

# The intercept's ratio is the base rate, and each other one multiplies it.
tariff = model.summary(policies).select("term", "ratio", "ratio_low", "ratio_high", "exposure")
print(tariff)
print(model.anova(policies).select("term", "p_value"))

# An offset of 0 is one year.
(rate,) = model.predict({"age": 22, "power": 100, "area": "city"}, offset=0)
print(f"A young driver in a city makes {rate:.2f} claims a year: {2000 * rate:.0f}, at 2,000 a claim.")
