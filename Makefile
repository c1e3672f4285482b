PYTHON ?= python3
BIN := .venv/bin
EXTRAS := local,onnx,openvino,datasets,ray,dev
# The exact versions that are installed here. The committed baselines were measured with them.
LOCK := requirements.lock
TORCH = $(shell grep --only-matching '^torch==[^ ]*' $(LOCK))

.PHONY: gates test quick compiled lint lock bench bench-gpu lowest server-test pipeline-test

gates: .venv/installed
	$(BIN)/pytest gates $(ARGS)

test: .venv/installed
	$(MAKE) --no-print-directory --jobs 2 lint compiled
	$(BIN)/pytest tests -n 2 --dist worksteal $(ARGS)

quick: .venv/installed
	$(BIN)/pytest tests -n 2 --dist worksteal -m "not slow" $(ARGS)

# The programs that the tests start write no bytecode.
compiled: .venv/installed
	$(BIN)/python -m compileall -q src
	$(BIN)/python -c "import sentence_transformers, haystack, langchain_core.retrievers, llama_index.core, rerankers"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Takes the newest versions that pyproject.toml allows. `make lock UPGRADE="--upgrade-package NAME"` takes only one.
UPGRADE ?= --upgrade
lock:
	$(PYTHON) -m venv .venv/lock
	.venv/lock/bin/python -m pip install --quiet uv
	.venv/lock/bin/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make lock" --output-file $(LOCK) $(UPGRADE)

# DATA is a folder of BEIR collections; docs/reference/speed.md names them. About half an hour on two cores.
DATA ?= $(RANKGATE_TEST_DATA)
bench: .venv/installed
	$(BIN)/python -m pip install --quiet ranx
	$(BIN)/python benchmarks/cross_encoder.py $(DATA)
	$(BIN)/python benchmarks/qwen3.py $(DATA)
	$(BIN)/python benchmarks/compare.py
	$(BIN)/python benchmarks/unchanged.py $(DATA)
	$(BIN)/python benchmarks/judges.py
	$(BIN)/python benchmarks/pipeline.py
	$(BIN)/python benchmarks/growth.py
	$(BIN)/python benchmarks/million.py

bench-gpu: .venv/installed
	$(BIN)/python benchmarks/gpu.py $(DATA)

# The lowest versions that pyproject.toml declares, on tests that need no torch and no vendor's client.
LOWEST := tests/data tests/commands/test_eval.py tests/backends/test_dialects.py tests/store/test_stored_formats.py
lowest:
	$(PYTHON) -m venv --clear .venv/lowest
	.venv/lowest/bin/python -m pip install --quiet uv
	.venv/lowest/bin/uv pip install --quiet --python .venv/lowest --resolution lowest-direct --editable ".[datasets]"
	.venv/lowest/bin/pytest $(LOWEST) -k "not client" $(ARGS) \
		"tests/repository/test_docs.py::test_examples[how-to/report.md]" "tests/repository/test_docs.py::test_examples[how-to/ci.md]"

# Infinity pins older libraries, so it gets an environment of its own. llama.cpp comes from conda-forge.
server-test: .venv/installed .venv/infinity/installed .venv/llama/installed
	RANKGATE_TEST_INFINITY=$(CURDIR)/.venv/infinity/bin/infinity_emb \
	RANKGATE_TEST_LLAMA=$(CURDIR)/.venv/llama/bin/llama-server $(BIN)/pytest tests/systems/test_real_server.py

# Pipelines against a real search server from conda-forge, and on the RFCs in RANKGATE_TEST_DATA.
pipeline-test: .venv/installed .venv/meilisearch/bin/meilisearch
	RANKGATE_TEST_SLOW=1 RANKGATE_TEST_MEILISEARCH=$(CURDIR)/.venv/meilisearch/bin/meilisearch \
	$(BIN)/pytest tests/systems/test_real_search.py tests/repository/test_examples.py

.venv/meilisearch/bin/meilisearch: | .venv/installed
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/meilisearch --channel conda-forge meilisearch

.venv/llama/installed: | .venv/installed
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/llama --channel conda-forge "llama.cpp=*=cpu*"
	$(BIN)/python -m pip install --quiet gguf
	touch $@

.venv/infinity/installed:
	$(PYTHON) -m venv .venv/infinity
	.venv/infinity/bin/python -m pip install --quiet "$(TORCH)"
	.venv/infinity/bin/python -m pip install --quiet "infinity-emb[server,torch]==0.0.78"
	touch $@

# Most of what is installed is never imported, so compiling it all would take longer than the tests gain.
# The lock is given as constraints, so a CPU build of torch brings none of the CUDA packages that it lists.
.venv/installed: pyproject.toml $(LOCK)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint $(LOCK) --editable ".[$(EXTRAS)]"
	touch $@
