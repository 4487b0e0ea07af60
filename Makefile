PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint peers bench

demo: .venv/has-base
	$(BIN)/python -m fastcls compare

test: .venv/has-dev
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=6 --dist=worksteal

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# ONLY="RBF DANN" picks workloads by a part of their names. Peers get their best BLAS kernel.
peers: .venv/has-peers
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m asv_benchmarks.compare $(ONLY)

bench: .venv/has-dev
	$(BIN)/python -m pytest asv_benchmarks --benchmark-enable

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
