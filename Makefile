PYTHON ?= python3
BIN := .venv/bin
# Two test processes with one thread each use two cores better than two threads in one.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
export PATH := $(PATH):/usr/sbin

.PHONY: setup demo lint test test-full tools

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cpu,train,dev]'
	touch $@

demo: setup
	$(BIN)/liftwatch demo

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=.typing $(BIN)/lint-imports

test: setup tools
	$(PYTEST) -m 'not full'

test-full: setup tools
	$(PYTEST) -m full

# The real parts that tests run against: a broker, a browser, systemd's checker, a Sparkplug codec.
tools:
	@missing=$$(for pair in mosquitto:mosquitto chromium:chromium systemd-analyze:systemd npm:npm; do \
		command -v $${pair%:*} >/dev/null || echo $${pair#*:}; done); \
	if [ -n "$$missing" ]; then \
		command -v apt-get >/dev/null || { echo Install these first: $$missing; exit 1; }; \
		$(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y $$missing; fi
	@test -d tests/protocols/node_modules || npm ci --prefix tests/protocols --no-audit --no-fund
