PYTHON ?= python3
BIN := .venv/bin
# Idle threads that spin would take the other test process's core.
SLEEPING := OPENBLAS_THREAD_TIMEOUT=4 OMP_WAIT_POLICY=passive

.PHONY: compat demo docs test test-oldest test-torch wheel-check

demo: .venv/installed
	$(BIN)/cvxprop demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(SLEEPING) $(BIN)/pytest -q -n 2 --dist worksteal

# PyTorch gets a folder of its own, so that `make test` never has it.
test-torch: .venv/installed-torch
	PYTHONPATH="$(CURDIR)/.venv/torch" $(SLEEPING) $(BIN)/pytest -q -p no:cacheprovider \
		tests/learning/test_torch.py cvxprop/torch.py tests/test_manual.py -k torch

# The manual and the API reference, in build/docs. Any warning is an error.
docs: .venv/installed-dev
	$(BIN)/sphinx-build -q -E -W --keep-going -j 2 docs build/docs

# Today's code against each release in compat/releases.py. It needs the git history.
compat: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal compat

test-oldest: | $(BIN)/pip
	$(BIN)/pip install -q uv
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv/oldest
	$(BIN)/uv pip install -q --python .venv/oldest --resolution lowest-direct -e ".[dev]"
	PATH="$(CURDIR)/.venv/oldest/bin:$$PATH" NUMBA_CACHE_DIR="$(CURDIR)/.venv/oldest/numba" pytest -q -n 2

# Install a built wheel into a clean environment outside the checkout, and run the demo there.
wheel-check: .venv/installed-dev
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(BIN)/hatchling build -t wheel -d "$$scratch" && cd "$$scratch" && \
	$(PYTHON) -m venv env && env/bin/pip install -q --no-compile ./*.whl && env/bin/cvxprop demo

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ .venv/installed

.venv/installed-torch: .venv/installed-dev
	$(BIN)/pip install -q --no-compile --upgrade --target .venv/torch torch==2.13.0
	touch $@
