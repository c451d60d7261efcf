PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
PYTEST_FLAGS ?= -n auto

.PHONY: demo docs test test-lowest lint

demo: .venv/.product
	$(BIN)/cestkit demo demo --overwrite

test: .venv/.dev
	$(BIN)/pytest $(PYTEST_FLAGS)

# The tests on the oldest release that pyproject.toml allows of each direct dependency.
# That Matplotlib uses names which the newest pyparsing warns about.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet --editable ".[dev]" $$($(PYTHON) tests/lowest_versions.py)
	NUMBA_CACHE_DIR=$(LOWEST)/numba $(LOWEST)/bin/pytest \
		-W ignore::pyparsing.warnings.PyparsingDeprecationWarning $(PYTEST_FLAGS)

docs: .venv/.docs
	$(BIN)/python docs/make_site.py
	@echo "Open site/index.html"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.product
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv/.docs: .venv/.product
	$(BIN)/pip install --quiet --editable ".[docs]"
	touch $@
