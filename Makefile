PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint pin

run: .venv/.run  ## Start the dashboard. Options go in ARGS, as in: make run ARGS="--port 8600"
	$(BIN)/gaplens $(ARGS)

test: .venv/.test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadgroup $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pin: .venv/.test  ## Pin the newest releases that pyproject.toml allows.
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --quiet --upgrade --universal --python-version 3.15 --no-annotate \
		--custom-compile-command "make pin" --output-file requirements.txt

.venv/.run: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Gaplens needs Python 3.15 or later: make run PYTHON=python3.15")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@

.venv/.test: .venv/.run
	$(BIN)/pip install --quiet --constraint requirements.txt --editable ".[dev,dask]"
	touch $@
