PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint driver

demo: driver
	@rm -rf build/demo && mkdir -p build/demo
	@$(BIN)/python examples/demo/demo.py build/demo/convolve.tuned.cl

# The tests start hundreds of interpreters, which without bytecode would each compile tunekit again.
test: .venv/dev driver
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2 --dist worksteal $(PYTEST_OPTIONS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict tunekit strategies kernels

# With no OpenCL device, bring in the cpu extra. Where that has no build, `tunekit devices` names what to install.
driver: .venv/base
	@$(BIN)/tunekit devices >/dev/null 2>&1 || { $(BIN)/pip install -q -e '.[cpu]' && $(BIN)/tunekit devices; }

.venv/base: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	@touch $@

.venv/dev: .venv/base
	$(BIN)/pip install -q -e '.[dev]'
	@touch $@
