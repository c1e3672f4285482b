PYTHON ?= python3
# The release that the committed baselines were measured with. `make TORCH=torch` takes the newest.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: gates test lint server-test

gates: .venv/installed
	$(BIN)/pytest gates $(ARGS)

test: lint
	$(BIN)/pytest tests -n 2 $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Infinity pins older libraries, so it gets an environment of its own.
server-test: .venv/installed .venv/infinity/installed
	RANKGATE_TEST_INFINITY=$(CURDIR)/.venv/infinity/bin/infinity_emb $(BIN)/pytest tests/test_real_server.py

.venv/infinity/installed:
	$(PYTHON) -m venv .venv/infinity
	.venv/infinity/bin/python -m pip install --quiet "$(TORCH)"
	.venv/infinity/bin/python -m pip install --quiet "infinity-emb[server,torch]==0.0.78"
	touch $@

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "$(TORCH)"
	$(BIN)/python -m pip install --quiet --editable ".[local,dev]"
	touch $@
