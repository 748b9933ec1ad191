PYTHON ?= python3
BIN := .venv/bin
COLAB_PYTHON ?= python3.13
COLAB ?= .venv-colab
# One more process than CI has cores, since many tests wait for a browser, a server or Dask.
PYTEST := pytest --numprocesses 3 --dist loadgroup
# UMAP's compiling takes longer than its work on the tests' data. That unoptimised code gets a cache of its own.
TEST_VARIABLES := OMP_NUM_THREADS=1 NUMBA_OPT=0 NUMBA_CACHE_DIR=$(CURDIR)/.venv/numba-for-tests

# The tests start Python many times, and each would compile the same modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test pytest pytest-quick test-colab check-wheels lint site

# UMAP would compile for over a minute, where its two small pictures take seconds as plain Python.
demo: .venv/installed
	$(BIN)/python cli.py extract
	NUMBA_DISABLE_JIT=1 $(BIN)/python cli.py analyse --seeds 1 --layers 0,2,4,6,8,10,12 --umap-layers 12
	$(BIN)/python cli.py report

# The linters and the quick tests. They run side by side, since the linters alone would leave a core idle.
check: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs 2 --keep-going lint pytest-quick

# The linters and every test.
test: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs 2 --keep-going lint pytest

pytest: .venv/installed-dev
	$(TEST_VARIABLES) $(BIN)/$(PYTEST)

pytest-quick: .venv/installed-dev
	$(TEST_VARIABLES) $(BIN)/$(PYTEST) -m "not slow"

test-colab: $(COLAB)/installed
	OMP_NUM_THREADS=1 $(COLAB)/bin/$(PYTEST)

# Resolves for each platform from wheels alone, and installs nothing.
check-wheels: .venv-wheels/bin/uv
	@for platform in x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc; do \
		for python in 3.11 3.12 3.13 3.14; do \
			echo "$$platform, Python $$python"; \
			MACOSX_DEPLOYMENT_TARGET=14.0 $< pip compile --quiet pyproject.toml --extra geezswitch --only-binary :all: \
				--python-platform $$platform --python-version $$python >/dev/null || exit 1; \
		done; \
	done

# mypy does not follow setuptools' mapping of this folder to `probestore`, so it gets links under that name.
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf .typing && mkdir -p .typing/probestore
	for name in *.py analysis api common core declarations extract reports store; do ln -s ../../$$name .typing/probestore/; done
	cd .typing && ../$(BIN)/mypy --config-file ../pyproject.toml --cache-dir ../.mypy_cache probestore ../benchmarks
	$(BIN)/lint-imports

site: .venv/installed-dev
	$(BIN)/mkdocs build

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed

$(COLAB)/bin/python:
	$(COLAB_PYTHON) -m venv $(COLAB)

# The project goes in as a user installs it, with no constraints. grep prints each version that this replaced.
$(COLAB)/installed: pyproject.toml constraints-colab.txt | $(COLAB)/bin/python
	$(COLAB)/bin/pip install --quiet -r constraints-colab.txt
	$(COLAB)/bin/pip freeze --exclude-editable > $(COLAB)/before.txt
	$(COLAB)/bin/pip install --quiet -e .
	! $(COLAB)/bin/pip freeze | grep -vxFf - $(COLAB)/before.txt
	$(COLAB)/bin/pip install --quiet -c constraints-colab.txt -e '.[dev]'
	touch $@

.venv-wheels/bin/uv:
	$(PYTHON) -m venv .venv-wheels
	.venv-wheels/bin/pip install --quiet uv
