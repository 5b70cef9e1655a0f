# Each target does its own set-up in .venv. To choose its Python: make demo PYTHON=python3.12

VENV := .venv
ifeq ($(OS),Windows_NT)
BIN := $(VENV)/Scripts
else
BIN := $(VENV)/bin
endif
PY := $(BIN)/python
BUNDLE := gpu-bundle
GPU := card

# A working environment is kept, whoever made it. One that is half made, or whose Python is gone or
# too old, is made again.
USABLE := $(shell [ -f $(BIN)/activate ] && \
	$(PY) -c "import sys; assert sys.version_info >= (3, 11)" 2>/dev/null && echo yes)
INSTALL_INPUTS := $(if $(USABLE),,environment) \
	pyproject.toml requirements.txt constraints.txt $(wildcard upstream/*.py)

.PHONY: help demo test test-full test-mock-gpu test-gpu gpu-bundle lint install install-dev install-mock install-gpu environment
.NOTPARALLEL:

help:
	@echo "make demo        train a GGNN on measured solubilities, then try the shipped weights"
	@echo "make test        run the quick tests"
	@echo "make test-full   run the slow tests, clean installs and a mock GPU among them"
	@echo "make test-gpu    compare every op and model on a GPU with the CPU"
	@echo "make gpu-bundle  gather what test-gpu needs on a machine with no network"
	@echo "make lint        check style, types and the direction of imports"
	@echo "make install     only set up $(VENV); install-dev adds the development tools"

demo: install
	$(PY) train.py ggnn
	$(PY) examples/tour.py

test: install-dev
	$(PY) -m pytest -m "not full" -n 2 --dist loadfile

test-full: install-dev
	$(PY) -m pytest -m full -n 2 --dist loadfile
ifeq ($(shell uname -s),Linux)
	$(MAKE) test-mock-gpu
endif

# In an environment of its own, so that the other tests run without CuPy, as most users do.
test-mock-gpu:
	$(MAKE) VENV=$(VENV)-mock install-mock
	$(VENV)-mock/bin/python tests/gpu/run.py mock $(ARGS)

# With a bundle, this machine's own Python and CuPy are used, and nothing is fetched.
test-gpu:
ifneq ($(wildcard $(BUNDLE)/wheels),)
	ZOO_GPU_BUNDLE="$(BUNDLE)" $(or $(PYTHON),python3) tests/gpu/run.py $(GPU) $(ARGS)
else
	$(MAKE) VENV=$(VENV)-gpu install-gpu
	$(subst $(VENV),$(VENV)-gpu,$(PY)) tests/gpu/run.py $(GPU) $(ARGS)
endif

# FOR is the GPU machine's Python, as in: make gpu-bundle FOR=3.12
gpu-bundle: install-dev
	$(PY) tests/gpu/bundle.py "$(BUNDLE)" $(FOR)

lint: install-dev
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed

install-dev: $(VENV)/.installed-dev

install-mock: $(VENV)/.installed-mock

install-gpu: $(VENV)/.installed-gpu

$(VENV)/.installed: $(INSTALL_INPUTS)
	$(call pip-install,-r requirements.txt)
	@touch $@

$(VENV)/.installed-dev: $(INSTALL_INPUTS)
	$(call pip-install,-e ".[dev]")
	@touch $(VENV)/.installed $@

# The mock device replaces parts of CuPy that are not public, hence the exact version.
FOR_THE_MOCK := -e ".[cuda13,mpi]" pytest cupy-cuda13x==14.2.0
$(VENV)/.installed-mock: $(INSTALL_INPUTS)
	$(call pip-install,$(FOR_THE_MOCK))
	@touch $@

$(VENV)/.installed-gpu: $(INSTALL_INPUTS)
	@$(PY) -c "from zoo import nvidia; exit(None if nvidia.is_present() else \
	  'Found no NVIDIA card with a working driver. Without one, run: make test-mock-gpu')"
	$(call pip-install,-e ".[cuda$$($(PY) -c 'from zoo import nvidia; print(nvidia.driver().best_cuda)')]" pytest)
	@touch $@

# An interrupted pip leaves half a package that it later takes for whole, so after one we overwrite.
# pip compiles the packages to bytecode, but not the checkout.
define pip-install
@rm -f $(VENV)/.installed $(VENV)/.installed-*
@$(PY) -c "import pip" 2>/dev/null || $(PY) -m ensurepip
@if [ -e $(VENV)/.installing ]; then overwrite=--ignore-installed; fi; \
touch $(VENV)/.installing; set -x; \
$(PY) -m pip install --disable-pip-version-check --compile $$overwrite -c constraints.txt $(1)
@rm $(VENV)/.installing
@$(PY) -m compileall -q zoo models datasets
endef

# A Python that we have tested is preferred to a newer one.
environment:
	@for newest in 13 99; do \
	  for python in $(or $(PYTHON),python3 python3.13 python3.12 python3.11 python); do \
	    "$$python" -c "import ensurepip, sys; assert (3, 11) <= sys.version_info[:2] <= (3, $$newest)" \
	      2>/dev/null || continue; \
	    if [ -f $(VENV)/pyvenv.cfg ]; then clear=--clear; fi; \
	    echo "Making $(VENV) with $$("$$python" --version)"; \
	    exec "$$python" -m venv $$clear $(VENV); \
	  done; \
	done; \
	echo "Found no Python 3.11 or newer with its venv module. Install one (on Debian or Ubuntu:" >&2; \
	echo "apt install python3-venv), or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python" >&2; \
	exit 1
