PYTHON ?= python3
BIN := .venv/bin

# The tests start Carryon a hundred times, and each start would compile it afresh.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-fast test-slow test-chaos chaos bench lint wheel package constraints

install: .venv/installed

# This is all that the demo needs. It leaves out Claude Code and the tools of the tests.
.venv/runnable: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Carryon needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable .
	@# Compiles what is used. Lark's SDK alone has 11,000 modules, which would take a minute.
	@$(BIN)/python -c 'import bot.cli, bot.demo.show, bot.lark.sdk, bot.service.app'
	@touch $@

.venv/installed: .venv/runnable
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	@touch $@

# For example: make demo DEMO="--language zh"
demo: .venv/runnable
	@$(BIN)/carryon demo $(DEMO)

test: test-fast test-slow

# The pure parts, the transactions, and the whole service in process on a fake agent.
test-fast: install
	$(BIN)/pytest -m 'not slow and not chaos' --numprocesses 2 --dist worksteal

# Whatever needs a real agent, PostgreSQL, Chromium or a service that can be killed.
test-slow: install
	$(BIN)/pytest -m slow --numprocesses 3 --dist worksteal

# Short chaos campaigns, and proof that their checker notices a missing guard.
test-chaos: install
	$(BIN)/pytest -m chaos --numprocesses 3 --dist worksteal

# For example: make chaos CHAOS="--seed 2 --requests 200 --kills 40"
chaos: install
	$(BIN)/python -m tests.chaos $(CHAOS)

# For example: make bench BENCH="latency throughput"
bench: install
	$(BIN)/python -m tests.bench $(BENCH)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

wheel: .venv/runnable
	rm -rf build dist
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist .

# Installs a wheel, and the last commit by its git URL, and plays the demo with each outside the checkout.
package:
	PYTHON=$(PYTHON) bash .ci/package

# Pins what .venv has now. To upgrade, install the new versions there first.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt
