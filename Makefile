PYTHON ?= python3
BIN := .venv/bin
# uv finds or fetches the interpreter in .python-version. If uv is missing, it is installed into .uv.
UV ?= $(or $(shell command -v uv),.uv/bin/uv)
INSTALL = "$(UV)" pip install --quiet --python $(BIN)/python --constraints constraints.txt
QUICK_TESTS := $(wildcard $(addprefix tests/,annotations audio datasets inference metrics api/test_detect.py test_*.py))

.PHONY: setup setup-inference interpreter demo test test-quick lint

setup: .venv/installed

.uv/bin/uv:
	$(PYTHON) -m pip install --quiet --disable-pip-version-check --target .uv --constraint constraints.txt uv \
		|| { $(PYTHON) -m venv .uv && .uv/bin/python -m pip install --quiet --constraint constraints.txt uv; } \
		|| { echo "error: $(PYTHON) could not install uv; install uv or pip, and run make again" >&2; exit 1; }

# An environment with another Python version is replaced.
interpreter: $(filter .uv/bin/uv,$(UV))
	@$(BIN)/python --version 2> /dev/null | grep -qF "Python $$(cat .python-version)." || "$(UV)" venv --quiet --clear --seed .venv

.venv/installed: pyproject.toml constraints.txt .python-version | interpreter
	$(INSTALL) --editable '.[av]'
	touch $@

# The tests cover every extra but the microphone. openSMILE's licence forbids commercial use.
.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[av,dask,dev,postgres,smile]'
	touch $@

setup-inference: interpreter
	$(INSTALL) --group inference
	$(INSTALL) --no-deps --editable .

demo: setup
	$(BIN)/sedlab demo

test: .venv/installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile

test-quick: .venv/installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile -m "not slow" $(QUICK_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
