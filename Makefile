PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
WORKERS ?= 2 # of pytest; each holds PyTorch in memory
VENV_PYTHON := .venv/bin/python
PIP := $(VENV_PYTHON) -m pip install --quiet --disable-pip-version-check
C_FILES = $(shell find include src cli python onnxruntime tests examples bench -name '*.[ch]' -o -name '*.cu' -o -name '*.cpp')

# The ONNX Runtime plugin needs that project's headers. If none are named, a conda client fetches them.
CONDA ?= $(firstword $(shell for client in micromamba mamba conda; do command -v $$client || true; done))
FETCHED_HEADERS := $(CURDIR)/build/onnxruntime-cpp/include
POLYTAP_ONNXRUNTIME_INCLUDE ?= $(if $(CONDA)$(wildcard $(FETCHED_HEADERS)),$(FETCHED_HEADERS))
PLUGIN := $(if $(POLYTAP_ONNXRUNTIME_INCLUDE),plugin)
IF_PLUGIN := $(if $(PLUGIN),,@echo 'SKIPPED the ONNX Runtime plugin: install micromamba, or set' \
    'POLYTAP_ONNXRUNTIME_INCLUDE' ||)

MAKEFLAGS += --no-print-directory
.PHONY: run check hashes test lint bench pages package test-build test-c test-install test-slow \
    test-oldest test-release test-threads test-arm sanitize plain-build lint-c \
    lint-python plugin test-plugin

# A small vocoder as one network, checked; then the five flagship layers, checked and timed.
run:
	cmake -S . -B build/release --log-level=WARNING
	cmake --build build/release -j $(JOBS) --target polytap_cli example_vocoder
	build/release/examples/example_vocoder
	build/release/cli/polytap bench bench/flagship.txt --fit-cpu

# Between commits: a quick sample of the C tests, without sanitizers.
QUICK_TESTS = cpu_random_layers cpu_steps cpu_random_passes cpu_random_networks cpu_network_rules \
    bad_input bad_graphs layer_text standin_bfloat16 standin_random_layers standin_routes \
    standin_network_jobs reached_on_132 prepare devices command_line
check: plain-build
	cmake --build build/plain -j $(JOBS)
	cd build/plain && ctest -j $(JOBS) -R '^($(subst $() ,|,$(QUICK_TESTS)))$$' --output-on-failure

# The layers whose launches or machine code differ from BASE's. For a sample: ARGS='--kernels 90:20'
BASE ?= HEAD
BASE_BUILD = build/base/$(shell git rev-parse --short $(BASE))
hashes: plain-build
	cmake --build build/plain -j $(JOBS) --target record_launches
	mkdir -p $(BASE_BUILD)/source && git archive $(BASE) | tar -x -C $(BASE_BUILD)/source
	cmake -S $(BASE_BUILD)/source -B $(BASE_BUILD) --log-level=WARNING -DCMAKE_BUILD_TYPE=Debug
	cmake --build $(BASE_BUILD) -j $(JOBS) --target polytap
	$(PYTHON) tests/cuda/hashes/kernel_hashes.py build/plain --against $(BASE_BUILD) --jobs $(JOBS) $(ARGS)

# PyTorch installs while the C tests run.
test:
	$(MAKE) -j 2 package test-c
	$(VENV_PYTHON) -m pytest -n $(WORKERS)
	$(MAKE) test-install test-plugin

# The CUDA driver maps memory in the gap that AddressSanitizer would protect.
test-c: test-build
	MAKEFLAGS=-s cmake --build build/test -j $(JOBS)
	cd build/test && ASAN_OPTIONS=protect_shadow_gap=0 ctest -j $(JOBS) --output-on-failure

test-install: package
	tests/install/run $(VENV_PYTHON) build/python

test-plugin: $(PLUGIN) plain-build
	$(IF_PLUGIN) cmake --build build/plain -j $(JOBS) --target standin_cuda standin_nvrtc
	$(IF_PLUGIN) POLYTAP_STANDIN=build/plain/tests/standin $(VENV_PYTHON) -m pytest -n $(WORKERS) \
	    tests/onnxruntime

# Huge tensors, 20,000 random layers, and the limits on time. It needs 10 GB of memory.
test-slow: plain-build package test-threads test-arm test-oldest test-release
	cmake --build build/plain -j $(JOBS)
	$(PIP) --upgrade --target build/nvrtc-12.8 'nvidia-cuda-nvrtc-cu12==12.8.*'
	cd build/plain && ctest -j $(JOBS) -C slow -R '^slow_' --output-on-failure
	$(PIP) onnxscript expecttest
	SLOW_TESTS=1 $(VENV_PYTHON) -m pytest tests/python/networks \
	    $(patsubst %,tests/python/test_%.py,huge norm_precision export opinfo bench bench_models)
	$(IF_PLUGIN) $(PIP) huggingface-hub kokoro-onnx piper-tts
	SLOW_TESTS=1 $(MAKE) test-plugin

# The Python tests on the oldest PyTorch that pyproject.toml allows, which needs Python 3.10 to 3.12.
OLDEST_PIP := $(VENV_PYTHON) -m pip --python build/oldest install --quiet --disable-pip-version-check
test-oldest: .venv/ready
	$(VENV_PYTHON) -m venv --without-pip build/oldest
	$(OLDEST_PIP) 'torch==2.4.0' 'numpy<2' onnx pytest setuptools
	$(VENV_PYTHON) -m pip wheel --quiet --no-build-isolation --no-deps \
	    --config-settings=build-dir=build/python --wheel-dir build/oldest/wheel .
	$(OLDEST_PIP) --force-reinstall --no-deps build/oldest/wheel/*.whl
	build/oldest/bin/python -m pytest --ignore-glob='*/test_bench*' --ignore-glob='*/test_machine_code*'

# Release 0.1's tests on today's code; then the README's commands and both wheels, from a clone.
test-release: plain-build package
	cmake --build build/plain -j $(JOBS) --target polytap
	tests/install/release_0_1 $(VENV_PYTHON) build/plain
	$(IF_PLUGIN) POLYTAP_ONNXRUNTIME_INCLUDE=$(POLYTAP_ONNXRUNTIME_INCLUDE) tests/install/clean_clone

# Unoptimised, since instrumenting the CPU's unrolled kernels is slow.
test-threads:
	cmake -S . -B build/threads --log-level=WARNING -DPOLYTAP_TESTS=ON \
	    -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-fsanitize=thread
	cmake --build build/threads -j $(JOBS) --target test_threads_faults standin_cuda standin_nvrtc
	cd build/threads && ctest -R '^threads$$' --output-on-failure

# The CPU's tests on aarch64, under emulation. Debian's packages are gcc-aarch64-linux-gnu and
# qemu-user; without them it is skipped.
ARM_CC ?= aarch64-linux-gnu-gcc
ARM_ROOT ?= /usr/aarch64-linux-gnu
ARM_TESTS := check_layers check_passes check_networks test_cpu_paths test_cpu_threads \
    test_cpu_numbers test_cpu_packed test_cpu_random_panels test_cpu_rounds
test-arm:
ifeq ($(and $(shell command -v $(ARM_CC)),$(shell command -v qemu-aarch64)),)
	@echo "skipped: the aarch64 tests need $(ARM_CC) and qemu-aarch64"
else
	cmake -S . -B build/arm --log-level=WARNING -DPOLYTAP_TESTS=ON -DPOLYTAP_WERROR=ON \
	    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_C_COMPILER=$(ARM_CC) \
	    '-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-aarch64;-L;$(ARM_ROOT)'
	cmake --build build/arm -j $(JOBS) --target $(ARM_TESTS)
	cd build/arm && ctest -j $(JOBS) --output-on-failure \
	    -R '^cpu_(generic_.*|packed|rounds|random_passes|random_networks)$$'
endif

# compute-sanitizer on every kernel arrangement. For one tool: make sanitize TOOLS=racecheck
TOOLS ?= memcheck racecheck initcheck synccheck
SANITIZE = compute-sanitizer --error-exitcode 1 --tool $$tool
LISTED = build/plain/tests/check_layers --device cuda --data signed --unwritten-workspace \
    $(wildcard tests/cuda/*/layers.txt)
GRADIENTS = build/plain/tests/check_layers --device cuda --data signed \
    tests/cuda/weight_gradient/shapes.txt
LARGE_CLIP = build/plain/tests/check_layers --device cuda --data signed --dtype bfloat16 \
    tests/cuda/blocked/large_clip.txt
IN_NETWORKS = cuda/blocked/test_units cuda/blocked/test_statistics cuda/attention/test_attention \
    network/test_one_pass_norms
BENCHMARKED = build/plain/tests/cuda/tap_gemm/check_benchmarked 1 $(wildcard bench/*.txt)
sanitize: plain-build
	cmake --build build/plain -j $(JOBS) --target check_layers check_benchmarked \
	    $(notdir $(IN_NETWORKS))
	for tool in $(TOOLS); do echo "$$tool" && $(SANITIZE) $(BENCHMARKED) && \
	    $(SANITIZE) $(LARGE_CLIP) && \
	    $(SANITIZE) $(LISTED) --math fp32 && $(SANITIZE) $(LISTED) --dtype bfloat16 && \
	    $(SANITIZE) $(GRADIENTS) --math fp32 && $(SANITIZE) $(GRADIENTS) --dtype bfloat16 && \
	    $(foreach test,$(IN_NETWORKS),$(SANITIZE) build/plain/tests/$(test) &&) \
	    POLYTAP_PORTABLE=1 $(SANITIZE) $(LISTED) --math tf32 || exit 1; done

lint: test-build plain-build package
	$(PIP) 'ruff==0.17.*' 'mypy==2.5.*'
	$(MAKE) -j 2 --output-sync lint-c lint-python

lint-c:
	clang-format --dry-run --Werror $(C_FILES)
	mkdir -p build/tidy # clang does not know these flags of gcc's
	sed 's/-fno-tree-pre -fno-schedule-insns//; s/-mstringop-strategy=libcall//' \
	    build/test/compile_commands.json > build/tidy/compile_commands.json
	run-clang-tidy -quiet -j $(JOBS) -p build/tidy '^$(CURDIR)/(src|cli|tests|bench)/'
	clang-tidy --quiet -p build/python python/*.c
	$(IF_PLUGIN) run-clang-tidy -quiet -j $(JOBS) -p build/plain '^$(CURDIR)/onnxruntime/'

lint-python:
	$(VENV_PYTHON) -m ruff format --check
	$(VENV_PYTHON) -m ruff check
	$(VENV_PYTHON) -m mypy

# For example: make bench ARGS='bench/models.txt --modes bf16'
bench: package
	$(VENV_PYTHON) bench/run.py $(ARGS)

# The figures in README.md and docs/performance.md, from bench/results/.
pages:
	$(PYTHON) bench/pages.py

test-build:
	cmake -S . -B build/test --log-level=WARNING \
	    -DPOLYTAP_TESTS=ON -DPOLYTAP_SANITIZE=ON -DPOLYTAP_WERROR=ON

plain-build: $(POLYTAP_ONNXRUNTIME_INCLUDE)
	cmake -S . -B build/plain --log-level=WARNING -DPOLYTAP_TESTS=ON \
	    -DPOLYTAP_ONNXRUNTIME_INCLUDE=$(POLYTAP_ONNXRUNTIME_INCLUDE)

package: .venv/ready
	$(PIP) --no-build-isolation --no-deps --config-settings=build-dir=build/python .

# Keeping OpenMP, which the plugin does not use, lets it share the package's compiled objects.
plugin: package $(POLYTAP_ONNXRUNTIME_INCLUDE)
	$(PIP) onnxruntime
	POLYTAP_ONNXRUNTIME_INCLUDE=$(POLYTAP_ONNXRUNTIME_INCLUDE) $(PIP) --no-build-isolation --no-deps \
	    --config-settings=build-dir=$(CURDIR)/build/python \
	    --config-settings=cmake.define.CMAKE_DISABLE_FIND_PACKAGE_OpenMP=OFF ./onnxruntime

$(FETCHED_HEADERS):
	$(CONDA) create --yes --quiet --no-deps --prefix $(@D) --override-channels --channel conda-forge \
	    'onnxruntime-cpp=1.24.2=*cpu'

# The environment also sees $(PYTHON)'s packages, even if those are in another environment, so
# nothing that is already installed is downloaded.
.venv/ready: Makefile
	$(PYTHON) -m venv --without-pip .venv
	$(PYTHON) -c 'import sys; print(*(p for p in sys.path if p.endswith("-packages")), sep="\n")' \
	    > "$$($(VENV_PYTHON) -c 'import site; print(site.getsitepackages()[0])')/outer.pth"
	$(VENV_PYTHON) -m pip --version || $(VENV_PYTHON) -m ensurepip
	$(PIP) torch numpy onnx pytest pytest-xdist scikit-build-core
	touch $@
