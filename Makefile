PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all bench

demo: .venv/has-core
	$(BIN)/downslope fit examples/deliveries.csv --target hours

test: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadfile $(PYTEST_FLAGS)

# Also the tests that need PyTorch, JAX and glum, which are large to install.
test-all: .venv/has-test .venv/has-peers
	$(MAKE) test PYTEST_FLAGS=--require-imports

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter core,$*),,[$*])"
	@touch $@
