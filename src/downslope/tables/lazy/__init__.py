"""Tables that are computed on demand: Polars queries and Dask collections."""
