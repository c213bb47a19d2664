BIN := .venv/bin
UV := $(shell command -v uv || echo .tools/bin/uv)

# Many tests start a new Python, which would compile every library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-unpinned bench lint setup pins

demo: setup
	$(BIN)/kraal demo

test: setup
	$(BIN)/pytest -q -n 2 $(ARGS)

# Each prints a table, beside its peer where it has one. Some need Docker.
BENCHMARKS := language gate agent_step gateway interfaces policy startup monitors.overhead impact.speed sandbox
bench: setup
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

# On another Python (PYTHON=python3.14), or the oldest libraries allowed (RESOLUTION=lowest-direct).
RESOLUTION ?= highest
test-unpinned: ENV := .tools/unpinned-$(RESOLUTION)
test-unpinned: | $(UV)
	$(UV) venv -q --clear -p $${PYTHON:-python3} $(ENV)
	$(UV) pip install -q -p $(ENV) --resolution $(RESOLUTION) -r pyproject.toml --all-extras -e .
	$(UV) pip install -q -p $(ENV) --group dev --group bench
	$(ENV)/bin/pytest -q -n 2 $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/pinned
	@$(UV) pip install -q -p .venv --no-deps -e .

.venv/pinned: requirements.txt | $(UV)
	$(UV) venv -q --allow-existing -p $${PYTHON:-python3} .venv
	$(UV) pip sync -q -p .venv requirements.txt
	@touch $@

pins: | $(UV)
	$(UV) pip compile -q pyproject.toml --universal --python-version 3.11 --all-extras \
		--group dev --group bench --no-header --no-annotate -o requirements.txt

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install -q uv==0.14.0
