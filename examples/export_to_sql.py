"""Fit a model of delivery times, and let a database predict with it. The data is made up."""

import sqlite3
from pathlib import Path

import numpy as np
import polars as pl

from downslope import LinearRegressor

random = np.random.default_rng(0)
km, carrier = random.uniform(10, 300, 2000), random.choice(["van", "post", "Bob's bikes"], 2000)
hours = np.sqrt(km) * np.where(carrier == "post", 2.0, 1.5) * random.gamma(50, 1 / 50, 2000)
past = pl.DataFrame({"km": km, "carrier": carrier, "hours": hours})

model = LinearRegressor("gamma", formula="hours ~ log(km) + carrier").fit(past)
model.export("hours.sql", table="orders", dialect="sqlite", keep=["id"])
query = Path("hours.sql").read_text(encoding="utf-8")
print(query)

# From here on only the database is needed. The last order has a gap, which is filled as in the fit.
orders = [(1, 120, "post"), (2, 35, "Bob's bikes"), (3, None, "van")]
database = sqlite3.connect(":memory:")
database.execute("CREATE TABLE orders (id INTEGER, km REAL, carrier TEXT)")
database.executemany("INSERT INTO orders VALUES (?, ?, ?)", orders)
database.execute(f"CREATE VIEW expected_hours AS {query}")
in_database = dict(database.execute("SELECT id, prediction FROM expected_hours"))
database.close()

for key, km, carrier in orders:
    (in_python,) = model.predict({"km": km, "carrier": carrier})
    print(f"Order {key}: {in_database[key]:.2f} hours in SQL, and {in_python:.2f} in Python")
