# make test | demo | bench | lint | coverage | format | build | clean
# make test-distribution | test-sanitized | test-aarch64 | test-without-avx
#
# Python packages go into .venv. With VENV= (empty), $(PYTHON) is used as it is, and nothing is
# downloaded. CMAKE_ARGS go to CMake, and ARGS to pytest or to the benchmarks. GROUP=interop adds
# PyTorch and the other optional packages, whose tests are otherwise skipped.
PYTHON ?= python3
BUILD ?= build
VENV ?= .venv
GROUP ?= test
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

python = $(if $(VENV),$(abspath $(VENV))/bin/python,$(shell command -v $(PYTHON)))
packages = $(if $(VENV),$(VENV)/has-$(1))
compile = cmake --build $(1) --parallel $(JOBS) -- $(if $(findstring Ninja,$(CMAKE_GENERATOR)),--quiet,-s)
c_files = $(shell git ls-files '*.c' '*.h' '*.cuh')

export PYTHONPATH := $(abspath $(BUILD))/python$(if $(PYTHONPATH),:$(PYTHONPATH))
export LAMINA_COMMAND := $(abspath $(BUILD))/bin/lamina
# Relative paths let ccache, where it is used, share objects between copies of the source.
export CCACHE_BASEDIR := $(CURDIR)

.PHONY: build test demo bench lint coverage format clean
.PHONY: test-distribution test-sanitized test-aarch64 test-without-avx

build: $(call packages,$(GROUP))
	cmake -S . -B $(BUILD) --log-level=NOTICE -DLAMINA_PYTHON=ON -DPython_EXECUTABLE=$(python) \
	    $(CMAKE_ARGS)
	$(call compile,$(BUILD))

test: build
	ctest --test-dir $(BUILD) --output-on-failure --parallel $(JOBS)
	$(python) -m pytest -q $(ARGS)

test-distribution: build $(call packages,distribution)
	$(python) -m pytest -q tests/distribution $(ARGS)

# The C tests in a build of their own. They run slowly there, so they take fewer seeded cases.
test-sanitized: options = -DLAMINA_SANITIZE=ON -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug
test-aarch64: options = --toolchain cmake/Aarch64.cmake -DLAMINA_BLAS=none -DCMAKE_C_FLAGS_RELEASE=-Og
test-sanitized test-aarch64 test-without-avx: export LAMINA_CASES ?= 15
test-sanitized test-aarch64: test-%:
	cmake -S . -B $(BUILD)-$* --log-level=NOTICE -DLAMINA_CUDA=OFF $(options) $(CMAKE_ARGS)
	$(call compile,$(BUILD)-$*)
	ctest --test-dir $(BUILD)-$* --output-on-failure --parallel $(JOBS)

# OpenBLAS would take this processor for one with 3DNow!, which it is not.
test-without-avx: export OPENBLAS_CORETYPE = Prescott
test-without-avx: build
	set -e; for name in api products factorizations entrywise program convolution; do \
	    qemu-x86_64 -cpu qemu64 $(BUILD)/$${name}_test; done

# Lines of C outside src/cuda that the tests reach.
coverage: $(call packages,coverage)
	$(MAKE) test BUILD=$(BUILD)-coverage ARGS='-k "not (portable or avx2 or huge or c_package)"' CMAKE_ARGS="\
	    -DLAMINA_CUDA=OFF -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=--coverage"
	$(python) -m gcovr $(BUILD)-coverage --filter 'src/|cli/|python/src/' --fail-under-line 90 \
	    --gcov-ignore-parse-errors all --merge-mode-functions separate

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
	rm -rf $(BUILD) $(BUILD)-sanitized $(BUILD)-aarch64 $(BUILD)-coverage

ifneq ($(VENV),)
$(VENV)/has-pip:
	$(PYTHON) -m venv $(VENV)
	$(python) -m pip install --quiet 'pip>=25.1'
	touch $@

$(VENV)/has-%: pyproject.toml $(VENV)/has-pip
	$(python) -m pip install --quiet --group $*
	touch $@
endif
