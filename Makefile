PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint keywords

demo: .venv/installed
	$(BIN)/python cli.py extract
	$(BIN)/python cli.py analyse
	$(BIN)/python cli.py report

test: .venv/installed-dev lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

# mypy does not follow setuptools' mapping of this folder to `probestore`, so it gets links under that name.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf .typing && mkdir -p .typing/probestore
	for name in *.py analysis api declarations extract reports store studies; do ln -s ../../$$name .typing/probestore/; done
	cd .typing && ../$(BIN)/mypy --config-file ../pyproject.toml --cache-dir ../.mypy_cache probestore ../benchmarks
	$(BIN)/lint-imports

keywords: .venv/installed-dev
	$(BIN)/python -m probestore.studies.keyword_writer
	$(BIN)/ruff format --quiet keywords.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed
