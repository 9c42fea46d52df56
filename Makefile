PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench matrix drop-in

demo: .venv/installed
	$(BIN)/python examples/policies.py build/policies.csv
	$(BIN)/lineal fit build/policies.csv --target claimed --save build/model.json --report build/report.html

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks $(CASES)

matrix: .venv/installed-bench
	$(BIN)/python -m benchmarks.matrix $(CELLS)

drop-in: .venv/installed-dev
	$(BIN)/python tools/drop_in.py --cases 12

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
