PYTHON ?= python3
BIN := .venv/bin
PYTHON_VERSION := $(shell cat .python-version)
PRINT_VERSION := -c 'import sys; print("%d.%d" % sys.version_info[:2])'

# On Linux, PyPI's torch brings gigabytes of CUDA libraries, which burdencast never uses. The CPU
# build comes from pip's configured sources if they have it, and otherwise from TORCH_INDEX.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
TORCH := $(shell grep '^torch==' constraints.txt)
TRY_CPU_TORCH = $(BIN)/pip install -q --no-deps --retries 0 --timeout 5 '$(TORCH)+cpu' 2>/dev/null

# uv reads none of pip's settings, so it is given pip's index unless it has one of its own.
PIP_INDEX = $(or $(PIP_INDEX_URL),$(shell $(BIN)/pip config get global.index-url 2>/dev/null))
UV = $(if $(UV_DEFAULT_INDEX),,$(if $(PIP_INDEX),UV_DEFAULT_INDEX='$(PIP_INDEX)')) \
	$(BIN)/uv --system-certs

.PHONY: install prerequisites cpu-torch demo test lint bench weights revisions population

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	@$(MAKE) -s prerequisites
	@[ "$$($(BIN)/python $(PRINT_VERSION) 2>/dev/null)" = $(PYTHON_VERSION) ] \
		&& [ -x $(BIN)/pip ] || $(PYTHON) -m venv --clear .venv
	@$(BIN)/pip install -q -c constraints.txt uv
ifeq ($(shell uname -s),Linux)
	@$(MAKE) -s cpu-torch
endif
	@$(MAKE) -s .venv/dependencies
	@touch $@

# A target of its own, because UV can be expanded only after .venv exists.
.PHONY: .venv/dependencies
.venv/dependencies:
	@echo "Installing burdencast and its dependencies into .venv"
	@$(UV) pip install -q -p .venv --compile-bytecode -c constraints.txt -e ".[dask,dev]"

prerequisites:
	@version=$$($(PYTHON) $(PRINT_VERSION) 2>/dev/null); [ "$$version" = $(PYTHON_VERSION) ] \
		|| { echo "burdencast needs Python $(PYTHON_VERSION), but $(PYTHON) is $${version:-missing}." \
		"Install it, then run: make install PYTHON=python$(PYTHON_VERSION)" >&2; exit 1; }
	@command -v $(firstword $(CC)) >/dev/null \
		|| { echo "burdencast needs a C compiler to build clevercsv, but $(CC) is missing." \
		"Install one, as with: apt-get install gcc libc6-dev" >&2; exit 1; }

cpu-torch:
	@$(BIN)/pip list --format=freeze | grep -qE '^$(TORCH)(\+|$$)' \
		|| $(TRY_CPU_TORCH) \
		$(if $(TORCH_INDEX),|| $(TRY_CPU_TORCH) --index-url '$(TORCH_INDEX)') \
		|| echo "No reachable index has torch's CPU build, so PyPI's is used: a 3 GB download."

demo: install
	$(BIN)/burdencast demo

# More processes than cores, since the tests of servers often wait; so one BLAS thread for each.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist loadfile

# mypy and import-linter find the top-level directories as burdencast.* through a symlink.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/mypy && ln -sfn ../.. .venv/mypy/burdencast
	$(BIN)/mypy
	PYTHONPATH=.venv/mypy $(BIN)/lint-imports --no-cache --no-logo

# The peers get an environment of their own: their pins conflict with ours, and statsforecast has
# no wheel for Python 3.15.
PEER_PYTHON ?= 3.14
.venv-peers/installed: benchmarks/peers.txt | .venv/installed
	@$(UV) venv -q --clear -p $(PEER_PYTHON) .venv-peers
	@$(UV) pip install -q -p .venv-peers --compile-bytecode -r benchmarks/peers.txt
	touch $@

bench: install .venv-peers/installed
	$(BIN)/python benchmarks/run.py $(ONLY)

weights: install
	$(BIN)/python scripts/pretrain.py

# RELEASES holds several GBD releases of the same series; fit_revision.py describes it.
revisions: install
	$(BIN)/python scripts/fit_revision.py $(RELEASES)

# WPP is the UN's file of population by five-year age group, both sexes.
population: install
	$(BIN)/python scripts/rebuild_population.py $(WPP)
