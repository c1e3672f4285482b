PYTHON ?= python3
# The release that the committed baselines were measured with. `make TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: gates test lint

gates: .venv/installed
	$(BIN)/pytest gates $(ARGS)

test: lint
	$(BIN)/pytest tests -n 2 $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "$(TORCH)"
	$(BIN)/python -m pip install --quiet --editable ".[local,dev]"
	touch $@
