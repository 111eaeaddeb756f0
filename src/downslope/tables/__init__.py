"""From the user's table to blocks of numbers.

`parts` holds a call's arguments. `inputs` and `cells` read X from any library, and `targets` what comes with
each row. `schema_inference` decides each column's type and levels, which an `Encoding` keeps, and applies to
make a `Block`. `lazy` deals with Polars queries and Dask graphs, and `files` reads what people save.
"""
