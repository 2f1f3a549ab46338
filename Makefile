PYTHON_VERSION := $(strip $(shell cat .python-version))
PYTHON = python$(PYTHON_VERSION)
VENV ?= .venv
RUN = $(VENV)/bin/python -m
CHECK_VERSION = -c 'import sys; sys.exit(not sys.version.startswith("$(PYTHON_VERSION)."))' 2>/dev/null
KERNEL_TESTS = tests/game tests/engine tests/simulation tests/test_draws.py tests/test_features.py

.PHONY: demo docs test FORCE
.NOTPARALLEL:

demo: $(VENV)/.installed
	$(RUN) mmab_env run --means 0.9:0.1:10 --players 5 --horizon 1e6 --runs 20 --figure out/demo.png \
		--agent coded-mmab --agent learned --agent rnd-selfish-klucb --agent huang --agent ec-sic \
		--agent sic-mmab-adapted --agent centralized-ts

docs: $(VENV)/.installed-docs
	$(RUN) sphinx --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees docs build/html
	@echo "Saved build/html/index.html"

# Doctests may write files, so they run in an empty directory. Bounds-checked kernels get their own compile cache.
test: $(VENV)/.installed-dev docs
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) pytest -q -n 2
	rm -rf build/doctest && mkdir build/doctest
	cd build/doctest && MPLBACKEND=agg "$(abspath $(VENV))/bin/python" -m pytest -q --doctest-modules ../../mmab_env ../../baselines
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(CURDIR)/build/numba-boundscheck" $(RUN) pytest -q -n 2 $(KERNEL_TESTS)

# Create the virtual environment, or recreate it if its interpreter is missing or has another version.
$(VENV)/pyvenv.cfg: FORCE
	@test -f $@ && $(VENV)/bin/python $(CHECK_VERSION) && exit; \
	$(PYTHON) $(CHECK_VERSION) || { \
		echo "Python $(PYTHON_VERSION) is required: run 'uv python install $(PYTHON_VERSION)' or 'pyenv install $(PYTHON_VERSION)', or pass PYTHON=/path/to/python$(PYTHON_VERSION) to make." >&2; \
		exit 1; }; \
	echo "Creating $(VENV) with Python $(PYTHON_VERSION)"; \
	$(PYTHON) -m venv $(if $(wildcard $@),--clear) $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.installed: pyproject.toml $(VENV)/pyvenv.cfg
	$(RUN) pip install -q -e .
	touch $@

$(VENV)/.installed-docs: pyproject.toml $(VENV)/pyvenv.cfg
	$(RUN) pip install -q -e ".[docs]"
	touch $@ $(VENV)/.installed

$(VENV)/.installed-dev: pyproject.toml $(VENV)/pyvenv.cfg
	$(RUN) pip install -q --no-compile -e ".[dev]"
	touch $@ $(VENV)/.installed $(VENV)/.installed-docs
