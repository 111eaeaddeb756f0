"""`python -m benchmarks [SUITE [WORD]]`: every suite, one suite, or its problems whose name holds WORD."""

import pkgutil
import sys
from importlib import import_module

import benchmarks
from benchmarks.timing import show_header

every = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name[0] != "_"]
for name in sys.argv[1:2] or every:
    suite = import_module(f"benchmarks.{name}")
    if hasattr(suite, "run"):
        print(f"\n## {name}\n")
        getattr(suite, "show_header", show_header)()
        suite.run(" ".join(sys.argv[2:]))
