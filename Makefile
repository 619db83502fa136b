PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

.PHONY: setup demo test test-unit test-quick test-vscode test-neovim test-cpython gpu soak fuzz bench lint docs

setup: $(VENV)/.ready

$(VENV)/.ready: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet --editable '.[test,test-ray,lint,docs]'
	touch $@

demo: setup
	RAY_USAGE_STATS_ENABLED=0 $(BIN)/raydbg run python examples/demo.py

test: setup
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m 'not vscode' $(TESTS)

test-unit: setup
	$(BIN)/pytest tests/unit $(TESTS)

# For use while working. These tests mostly wait, so more of them than there are cores run at a time.
test-quick: setup
	$(BIN)/pytest --numprocesses 5 --dist worksteal -m 'not (ray or site or torch or vscode or slow)' $(TESTS)

# Needs code-server and chromium on the PATH.
test-vscode: setup
	$(BIN)/pytest tests/vscode

# Needs nvim on the PATH, and NVIM_DAP set to a checkout of nvim-dap.
test-neovim: setup
	$(BIN)/pytest tests/long/neovim.py

# Needs a Python that comes with its `test` package.
test-cpython: setup
	$(BIN)/pytest --capture=no tests/long/cpython_suite.py $(TESTS)

# Needs an NVIDIA GPU, and a torch that can use it.
gpu: setup
	$(BIN)/python -c 'import sys, torch; sys.exit(None if torch.cuda.is_available() else "make gpu: torch finds no GPU")'
	TEST_DEVICE=cuda $(BIN)/pytest tests/long/gpu.py tests/features/nan tests/features/diff \
	  tests/features/profile/test_with_torch.py $(TESTS)
	$(BIN)/python -m benchmarks nans

soak: setup
	$(BIN)/pytest --capture=no tests/long/soak.py

FUZZ_SECONDS ?= 600
fuzz: setup
	$(BIN)/python -c 'import atheris' 2>/dev/null || $(BIN)/python -m pip install --quiet atheris
	$(BIN)/python -m tests.long.fuzz -max_total_time=$(FUZZ_SECONDS) -max_len=2048

bench: setup
	$(BIN)/python -c 'import coredumpy, memray, pydumpling' 2>/dev/null || $(BIN)/python -m pip install --quiet coredumpy memray pydumpling
	$(BIN)/python -m benchmarks $(PARTS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	rm -rf build/manual
	mkdir -p build/manual
	cp -R README.md CHANGELOG.md CONTRIBUTING.md docs deploy examples build/manual
	$(BIN)/mkdocs build
