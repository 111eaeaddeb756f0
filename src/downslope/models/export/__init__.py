"""A model as a graph of operations from raw columns to its predictions, and the readers of that graph.

`description.py` builds it, with each kind of model's `trace`. `sql.py`, `onnx.py` and `one_row.py` read it.
"""
