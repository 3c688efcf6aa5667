PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
VENV_PYTHON := .venv/bin/python
PIP := $(VENV_PYTHON) -m pip install --quiet --disable-pip-version-check
C_FILES = $(shell find include src cli python tests examples bench -name '*.[ch]' -o -name '*.cu' -o -name '*.cpp')

MAKEFLAGS += --no-print-directory
.PHONY: run test lint bench package test-build test-install

# The five flagship workloads, checked and timed.
run:
	cmake -S . -B build/release --log-level=WARNING
	cmake --build build/release -j $(JOBS)
	build/release/cli/polytap bench bench/flagship.txt --fit-cpu

# The CUDA driver maps memory in the gap that AddressSanitizer would protect.
test: test-build package
	cmake --build build/test -j $(JOBS)
	cd build/test && ASAN_OPTIONS=protect_shadow_gap=0 ctest -j $(JOBS) --output-on-failure
	$(VENV_PYTHON) -m pytest
	$(MAKE) test-install

test-install: package
	tests/install/run $(VENV_PYTHON) build/python

lint: test-build package
	$(PIP) 'ruff==0.17.*' 'mypy==2.5.*'
	clang-format --dry-run --Werror $(C_FILES)
	run-clang-tidy -quiet -j $(JOBS) -p build/test '^$(CURDIR)/(src|cli|tests)/'
	clang-tidy --quiet -p build/python python/*.c
	$(VENV_PYTHON) -m ruff format --check
	$(VENV_PYTHON) -m ruff check
	$(VENV_PYTHON) -m mypy

# For example: make bench ARGS='bench/models.txt --modes bf16'
bench: package
	$(VENV_PYTHON) bench/run.py $(ARGS)

test-build:
	cmake -S . -B build/test --log-level=WARNING \
	    -DPOLYTAP_TESTS=ON -DPOLYTAP_SANITIZE=ON -DPOLYTAP_WERROR=ON

package: .venv/ready
	$(PIP) --no-build-isolation --no-deps --config-settings=build-dir=build/python .

# The environment also sees $(PYTHON)'s packages, even if those are in another environment, so
# nothing that is already installed is downloaded.
.venv/ready:
	$(PYTHON) -m venv --without-pip .venv
	$(PYTHON) -c 'import sys; print(*(p for p in sys.path if p.endswith("-packages")), sep="\n")' \
	    > "$$($(VENV_PYTHON) -c 'import site; print(site.getsitepackages()[0])')/outer.pth"
	$(VENV_PYTHON) -m pip --version || $(VENV_PYTHON) -m ensurepip
	$(PIP) torch numpy pytest scikit-build-core
	touch $@
