PYTHON ?= python3
HOST ?= 127.0.0.1
PORT ?= 8000
BIN := .venv/bin

.PHONY: install serve test test-slow lint benchmark constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

serve: install
	$(BIN)/matchprior serve --host $(HOST) --port $(PORT)

test: install
	$(BIN)/pytest --numprocesses 2

# PyMC holds NumPy back, so these get an environment of their own. CMDSTAN names CmdStan's folder.
test-slow: BIN := build/slow/bin
test-slow:
	$(PYTHON) -m venv build/slow
	$(BIN)/pip install --quiet --editable ".[dev,samplers]"
	$(BIN)/pytest --numprocesses 2 -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The peers hold NumPy back, so they get an environment of their own.
benchmark: BIN := build/benchmark/bin
benchmark:
	$(PYTHON) -m venv build/benchmark
	$(BIN)/pip install --quiet --editable ".[benchmark]"
	$(BIN)/python -m benchmarks.run $(if $(HEYOKA_PYTHON),--heyoka-python $(HEYOKA_PYTHON))
	$(BIN)/python -m benchmarks.families
	$(BIN)/python -m benchmarks.second_order
	$(BIN)/python -m benchmarks.prediction
	$(BIN)/python -m benchmarks.comparison
	$(BIN)/python -m benchmarks.posterior
	$(BIN)/python -m benchmarks.histfactory
	$(BIN)/python -m benchmarks.coverage

# Pins the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear build/pins
	build/pins/bin/pip install --quiet ".[dev]"
	build/pins/bin/pip freeze --exclude matchprior > constraints.txt
