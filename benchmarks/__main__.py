"""`python -m benchmarks [SUITE [WORD]]`: every suite, one suite, or its problems whose name holds WORD."""

import compileall
import pkgutil
import sys
from importlib import import_module

import benchmarks
import downslope
from benchmarks.timing import show_header

# An installed package has its bytecode, as the peers do. A checkout may not, which slows each fresh process.
compileall.compile_dir(downslope.__path__[0], quiet=1)
every = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name[0] != "_"]
for name in sys.argv[1:2] or every:
    suite = import_module(f"benchmarks.{name}")
    if hasattr(suite, "run"):
        print(f"\n## {name}\n")
        getattr(suite, "show_header", show_header)()
        suite.run(" ".join(sys.argv[2:]))
