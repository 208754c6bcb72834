PYTHON ?= python3
NEWEST_PYTHON ?= python3.14
OLDEST_PYTHON ?= python3.11
VENV ?= .venv
TEST_JOBS ?= 3
BIN := $(VENV)/bin

.PHONY: demo test test-r test-newest test-oldest lint docs reference pictures benchmark

demo: $(VENV)/.installed
	$(BIN)/robfw run experiments/quickstart.toml

# The tests start Python hundreds of times, and it may have been told to keep no bytecode. Many wait for
# other processes, so three keep two cores busy, and BLAS's own threads would only compete with them.
test: $(VENV)/.installed-dev
	$(BIN)/python -m compileall -q robfw plugins/robfw_builtin
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses $(TEST_JOBS) --dist worksteal $(PYTEST_OPTIONS)

# The tests that need R. They use the Rscript that RSCRIPT names, or else install one from conda-forge.
test-r: $(VENV)/.installed-dev
	RSCRIPT="$$($(BIN)/python benchmarks/peers.py)" && export RSCRIPT && $(MAKE) test PYTEST_OPTIONS="-m r"

test-newest:
	$(MAKE) test PYTHON=$(NEWEST_PYTHON) VENV=.venv-newest

# Every dependency at the lower bound that pyproject.toml declares. Those use parts of their own
# dependencies that have since been deprecated, so only that kind of warning is not an error here.
test-oldest: .venv-oldest/bounds.txt
	$(MAKE) test PYTHON=$(OLDEST_PYTHON) VENV=.venv-oldest PIP_OPTIONS="--constraint $<" \
		PYTEST_OPTIONS="-W ignore::DeprecationWarning"

.venv-oldest/bounds.txt: pyproject.toml
	mkdir -p $(@D)
	sed -n 's/.*"\([a-z][a-z0-9-]*\)>=\([0-9.]*\)".*/\1==\2/p' $< > $@

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.installed-dev
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs docs/_build
	@echo "Open docs/_build/index.html"

reference: $(VENV)/.installed-dev
	$(BIN)/python docs/tools/reference.py

pictures: $(VENV)/.installed-dev
	$(BIN)/python docs/tools/concepts.py
	$(BIN)/python docs/tools/gallery.py

# It takes about half an hour, and rewrites the tables of docs/benchmarks.md.
benchmark: $(VENV)/.installed-dev
	$(BIN)/python benchmarks/speed.py held-out fit/call/adapter --csv benchmarks/recorded/speed-fits.csv
	$(BIN)/python benchmarks/speed.py held-out study/measure/command/compile \
		--csv benchmarks/recorded/speed-processes.csv
	$(BIN)/python docs/tools/benchmark_tables.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) --editable ".[dev]"
	touch $@ $(VENV)/.installed
