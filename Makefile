PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all test-newest quality lint peers sweep bench

demo: .venv/has-base
	$(BIN)/python -m fastcls compare

PARALLEL := --numprocesses=auto --maxprocesses=6 --dist=worksteal
PYTEST := $(BIN)/python -m pytest $(PARALLEL)

test: .venv/has-dev
	$(PYTEST) -m "not slow"

test-all: test
	$(PYTEST) -m slow

# The newest Python that Numba supports, from conda-forge, gets the newest scikit-learn.
test-newest:
	test -d .venv-newest || micromamba create --quiet --yes --prefix ./.venv-newest -c conda-forge python=3.14 pip
	.venv-newest/bin/python -m pip install --quiet --upgrade scikit-learn --editable ".[test]"
	.venv-newest/bin/python -m pytest $(PARALLEL) -m "not slow or upstream" tests/upstream tests/interop \
		tests/estimators/common/test_contract.py tests/estimators/common/test_drop_in.py tests/test_stored_models.py

# ONLY="SVC vowel" picks cells by a part of their names, and SLICE=SEED a random 4% of them.
quality: .venv/has-dev
	$(BIN)/python -m tests.quality $(if $(SLICE),--slice $(SLICE)) $(ONLY)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# ONLY="RBF DANN" picks rows by a part of their names. Peers get their best BLAS kernel, unless
# AVX2=1 holds every side to AVX2.
TIMED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
ifdef AVX2
TIMED += NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES= OPENBLAS_CORETYPE=Haswell \
	NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR" MKL_ENABLE_INSTRUCTIONS=AVX2 \
	ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 FAISS_OPT_LEVEL=avx2
endif

peers: .venv/has-peers
	$(TIMED) $(BIN)/python -m asv_benchmarks.compare $(ONLY)

sweep: .venv/has-peers
	$(TIMED) $(BIN)/python -m asv_benchmarks.sweep $(ONLY)

bench: .venv/has-dev
	$(BIN)/python -m pytest asv_benchmarks --benchmark-enable

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
