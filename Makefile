# make test | test-distribution | demo | bench | lint | format | build | clean
#
# Python packages go into .venv. With VENV= (empty), $(PYTHON) is used as it is, and nothing is
# downloaded. CMAKE_ARGS go to CMake, and ARGS to pytest or to the benchmarks.
PYTHON ?= python3
BUILD ?= build
VENV ?= .venv
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

python = $(if $(VENV),$(abspath $(VENV))/bin/python,$(shell command -v $(PYTHON)))
packages = $(if $(VENV),$(VENV)/has-$(1))
c_files = $(shell git ls-files '*.c' '*.h' '*.cuh')

export PYTHONPATH := $(abspath $(BUILD))/python$(if $(PYTHONPATH),:$(PYTHONPATH))
export LAMINA_COMMAND := $(abspath $(BUILD))/bin/lamina
# Relative paths let ccache, where it is used, share objects between copies of the source.
export CCACHE_BASEDIR := $(CURDIR)

.PHONY: build test test-distribution demo bench lint format clean

build: $(call packages,test)
	cmake -S . -B $(BUILD) --log-level=NOTICE -DLAMINA_PYTHON=ON -DPython_EXECUTABLE=$(python) \
	    $(CMAKE_ARGS)
	cmake --build $(BUILD) --parallel $(JOBS) -- $(if $(findstring Ninja,$(CMAKE_GENERATOR)),,-s)

test: build
	ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)
	$(python) -m pytest -q $(ARGS)

test-distribution: build $(call packages,distribution)
	$(python) -m pytest -q tests/distribution $(ARGS)

demo: build
	$(python) examples/co2_vecchia.py

bench: build $(call packages,bench)
	$(python) -m bench $(ARGS)

lint: build $(call packages,lint)
	clang-format --dry-run --Werror $(c_files)
	$(python) .ci/tidy.py $(BUILD)
	$(python) -m ruff format --check
	$(python) -m ruff check
	$(python) -m mypy

format: $(call packages,lint)
	clang-format -i $(c_files)
	$(python) -m ruff format

clean:
	rm -rf $(BUILD)

ifneq ($(VENV),)
$(VENV)/has-pip:
	$(PYTHON) -m venv $(VENV)
	$(python) -m pip install --quiet 'pip>=25.1'
	touch $@

$(VENV)/has-%: pyproject.toml $(VENV)/has-pip
	$(python) -m pip install --quiet --group $*
	touch $@
endif
