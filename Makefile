# A thin front for CMake. Each target installs whatever it needs through deploy/setup.sh.

BUILD ?= build
JOBS ?= $(shell nproc)
PREFIX ?= /usr/local
export RINGLET_BUILD = $(BUILD)

# Tracked and new files that match the patterns.
files = $(wildcard $(shell git ls-files --cached --others --exclude-standard -- $(1)))
CXX_FILES = $(call files,'*.h' '*.cc' '*.cuh' '*.cu')
PYTHON_FILES = $(call files,'*.py')
PYTHON_TOOLS = $(call files,'*.py' ':!:*/test_*.py' ':!:*/conftest.py')
SHELL_FILES = $(call files,'*.sh' 'deploy/debian/*' .ci/run tests/tools/softroce-vm)

# A suite that has passed is not run again until its inputs change. FRESH=ON runs it all the same.
export RINGLET_PASSES = $(if $(FRESH),,$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ringlet/passes)
# $(call cached,INPUT ...) goes before the command of a pytest suite.
cached = tests/tools/cached.sh $(1) tests pyproject.toml --

# STRICT=ON makes warnings and register spills errors. A build folder remembers it.
strict = $(if $(STRICT),RINGLET_STRICT=$(STRICT))
# It also fails any test that skips unexpectedly.
export RINGLET_EXPECTED_SKIPS = $(if $(filter ON,$(STRICT)),$(CURDIR)/tests/expected_skips.txt)
# Fails for a build folder that is new, or lacks a CUDA toolkit or NCCL that has since been installed.
configured = [ -f $(1)/build.ninja ] \
  && { [ ! -f $(1)/cuda-incomplete ] || deploy/find-cuda.sh | cmp -s - $(1)/cuda-incomplete; }
# $(call configure,FOLDER,OPTION=VALUE ...). Once those are set, Ninja reruns CMake when it must.
configure = @$(call configured,$(1)) \
  $(foreach option,$(2) $(strict),&& grep -qx '$(subst =,:[A-Z]*=,$(option))' $(1)/CMakeCache.txt) \
  || cmake -B $(1) -G Ninja $(addprefix -D,$(2) $(strict))
compile = cmake --build $(1) --parallel $(JOBS)
ASAN = address,undefined
CTEST = ctest --output-on-failure --no-tests=error --parallel $(JOBS)
PYTHON = .venv/bin/python
# Most tests of a cluster spend their time waiting, so there are more of them than cores.
SIDE_BY_SIDE = --numprocesses $(shell echo $$((2 * $(JOBS)))) --dist loadgroup --no-loadscope-reorder
# $(call programs,FOLDER): all that the Python suites may run.
programs = $(1)/ringlet $(1)/emulated $(shell find $(1)/tests -type f -executable)
# $(call end_to_end,FOLDER)
end_to_end = RINGLET_BUILD=$(1) $(call cached,$(call programs,$(1)) $(READ_BY_TESTS)) \
  $(PYTHON) -m pytest $(SIDE_BY_SIDE) tests/fabric tests/e2e
READ_BY_TESTS = $(call files,'*.md' '*CMakeLists.txt') Makefile bench cmake deploy examples proto ../shared
# The sanitizers of GCC 12 crash at start-up on kernels that randomise addresses widely.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

.PHONY: check-other-cpus build-for-asan quick check-format install deb gpu-kit check-emulated bench-exact bench-drafts bench-download
.PHONY: bench-weight-check bench-memory bench-conversations bench-overlap bench-constraints bench-download-once
.PHONY: build bundle demo bench bench-collective bench-prefix bench-slice test lint format clean \
  check-all check-tidy check-asan check-tsan check-aarch64 check-neon check-no-avx2 \
  check-no-cuda check-oracle check-spark check-gcc14 check-nvcc fuzz model-cases build-all
.NOTPARALLEL:

build: setup-build
	@[ -f $(BUILD)/build.ninja ] || cmake -B $(BUILD) -G Ninja -DRINGLET_TESTS=OFF
	$(call configure,$(BUILD))
	$(call compile,$(BUILD)) --target ringlet

build-all: setup-test
	$(call configure,$(BUILD),RINGLET_TESTS=ON)
	$(call compile,$(BUILD))

install: build
	cmake --install $(BUILD) --prefix $(PREFIX)

deb: build
	cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)

bundle: build
	deploy/bundle.sh $(BUILD)/ringlet $(BUILD)/ringlet-$(shell uname -m).tar.gz

gpu-kit: setup-test
	$(call configure,$(BUILD),RINGLET_TESTS=ON)
	@grep -q '^NCCL_INCLUDE_DIR:PATH=/' $(BUILD)/CMakeCache.txt \
	  && grep -qx RINGLET_CUDA:BOOL=ON $(BUILD)/CMakeCache.txt \
	  || { echo "The kit needs a build with the CUDA toolkit and nccl.h. See docs/gpu.md." >&2; exit 1; }
	$(call compile,$(BUILD)) --target ringlet gpu_test
	deploy/gpu-kit/pack.sh $(BUILD)/ringlet $(BUILD)/tests/kernels/cuda/gpu_test \
	  $(BUILD)/ringlet-gpu-kit-$(shell uname -m).tar.gz

demo: build
	@deploy/demo.sh

# LLAMA_CPP and IK_LLAMA_CPP are the folders of those peers' programs. PARTS chooses among those of
# bench/speed.py.
bench: build-all
	PYTHONPATH=tests $(PYTHON) bench/speed.py $(BUILD) $(PARTS) --llama-cpp '$(LLAMA_CPP)' \
	  --ik-llama-cpp '$(IK_LLAMA_CPP)'

bench-overlap: setup-test build
	PYTHONPATH=tests unshare -rn $(PYTHON) bench/overlap.py $(BUILD)

bench-prefix: build-all
	PYTHONPATH=tests $(PYTHON) bench/prefix_cache.py

bench-memory: build-all
	PYTHONPATH=tests $(PYTHON) bench/request_memory.py

bench-exact: build-all
	[ -d $(BUILD)/bench-moe ] || $(BUILD)/ringlet synth bench-moe $(BUILD)/bench-moe
	PYTHONPATH=tests $(PYTHON) bench/exact_cost.py $(BUILD)/bench-moe

# BASE is another build folder, to compare with.
bench-constraints: setup-test build
	PYTHONPATH=tests $(PYTHON) bench/constraints.py $(BASE)

bench-drafts: build-all
	PYTHONPATH=tests $(PYTHON) bench/prompt_lookup.py

# BASE is another build's program, to compare with.
bench-download: setup-test build
	PYTHONPATH=tests $(PYTHON) bench/download.py $(BASE) $(BUILD)/ringlet

# For these two, BASE is the build folder of commit 76a10cf.
bench-conversations: setup-test build
	PYTHONPATH=tests $(PYTHON) bench/conversations.py $(BASE) $(BUILD) --llama-cpp '$(LLAMA_CPP)'

bench-weight-check: setup-test build
	PYTHONPATH=tests $(PYTHON) bench/weight_check.py $(BASE) $(BUILD)

# As root.
bench-download-once: setup-test build
	PYTHONPATH=tests $(PYTHON) bench/download_once.py $(BUILD)

# PARTS chooses among those of bench/deepseek_slice.py.
bench-slice: build-all
	PYTHONPATH=tests $(PYTHON) bench/deepseek_slice.py $(BUILD) $(PARTS)

# CMake looks for Open MPI only when it configures, which may have been before that was installed.
bench-collective: setup-lint build
	@grep -q mpi_allreduce $(BUILD)/build.ninja || cmake -B $(BUILD)
	$(call compile,$(BUILD)) --target mpi_allreduce
	$(PYTHON) bench/collective.py $(BUILD)

test: build-all
	$(CTEST) --test-dir $(BUILD)
	@$(call cached,$(shell find $(BUILD) -name libringlet_cuda.a)) $(PYTHON) -m pytest --quiet \
	  tests/machine_code
	@$(call end_to_end,$(BUILD))

quick: check-format
	$(call configure,$(BUILD),RINGLET_TESTS=ON)
	$(call compile,$(BUILD)) --target ringlet quick_tests
	$(CTEST) --test-dir $(BUILD) --label-exclude slow
	@$(call cached,$(BUILD)/ringlet examples proto) $(PYTHON) -m pytest --quiet $(SIDE_BY_SIDE) \
	  tests/e2e/test_openai.py tests/e2e/test_rpcs.py tests/e2e/test_plan.py

# What needs no build.
check-format: setup-lint
	@echo clang-format; clang-format-19 --dry-run --Werror $(CXX_FILES)
	shellcheck --external-sources $(SHELL_FILES)
	@echo ruff check; $(PYTHON) -m ruff check $(PYTHON_FILES)
	@echo ruff format; $(PYTHON) -m ruff format --diff $(PYTHON_FILES)
	@echo mypy; $(PYTHON) -m mypy $(PYTHON_TOOLS)
	$(PYTHON) -m pytest --quiet tests/structure

# clang-tidy reads generated headers, so this builds first.
lint: check-format build-all
	$(PYTHON) -m pytest --quiet $(SIDE_BY_SIDE) tests/tools
	$(PYTHON) tests/tools/tidy.py $(BUILD) --jobs $(JOBS)

format: setup-lint
	@clang-format-19 -i $(CXX_FILES)
	@$(PYTHON) -m ruff check --quiet --select I --fix $(PYTHON_FILES)
	@$(PYTHON) -m ruff format $(PYTHON_FILES)

clean:
	rm -rf $(BUILD) build-asan build-tsan build-no-cuda build-fuzz build-spark build-gcc14 \
	  build-nvcc-oldest build-nvcc-newest

check-all check-spark check-neon check-aarch64 check-gcc14: STRICT = ON
check-all: check-format test lint check-tidy check-asan check-tsan check-spark check-aarch64 \
  check-other-cpus check-gcc14 check-nvcc check-no-cuda check-emulated check-oracle

# Each of these uses one core, so they run side by side.
check-other-cpus: setup-check setup-test
	echo check-neon check-no-avx2 | xargs --max-procs $(JOBS) --max-args 1 $(MAKE) STRICT=ON

check-tidy: setup-lint build-all
	$(PYTHON) tests/tools/tidy.py $(BUILD) --jobs $(JOBS) --all

# Apart from the check, whose recipe lists the programs before it runs.
build-for-asan: setup-test
	$(call configure,build-asan,RINGLET_SANITIZE=$(ASAN))
	$(call compile,build-asan)

check-asan: build-for-asan
	$(FIXED_ADDRESSES) $(CTEST) --test-dir build-asan
	@$(FIXED_ADDRESSES) env $(call end_to_end,build-asan)

check-tsan: setup-test
	$(call configure,build-tsan,RINGLET_SANITIZE=thread)
	$(call compile,build-tsan) --target thread_tests
	$(FIXED_ADDRESSES) $(CTEST) --test-dir build-tsan --label-regex threads

ifeq ($(shell uname -m),x86_64)
AARCH64 = CMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/aarch64.cmake

check-spark: setup-check
	$(call configure,build-spark,$(AARCH64))
	$(call compile,build-spark) --target ringlet
	@$(call cached,build-spark/ringlet tests/spark/exec_in_qemu.cc deploy) \
	  $(PYTHON) -m pytest -rP tests/spark/test_program.py

check-neon: setup-check
	$(call configure,build-spark,$(AARCH64))
	$(call compile,build-spark) --target kernels_test
	@$(call cached,build-spark/tests/kernels/kernels_test deploy) \
	  $(PYTHON) -m pytest tests/spark/test_neon.py

check-aarch64: setup-check
	$(call configure,build-spark,$(AARCH64))
	$(call compile,build-spark)

check-gcc14: setup-check
	$(call configure,build-gcc14,$(AARCH64) RINGLET_GCC=14 RINGLET_TESTS=OFF)
	$(call compile,build-gcc14) --target ringlet

check-nvcc: check-nvcc-oldest check-nvcc-newest
check-nvcc-%: STRICT = ON
check-nvcc-%: setup-check
	$(call configure,build-nvcc-$*,CUDAToolkit_ROOT=$(CURDIR)/.cache/cuda-$* RINGLET_TESTS=OFF)
	$(call compile,build-nvcc-$*) --target ringlet_cuda
else
check-spark check-neon check-aarch64 check-gcc14 check-nvcc:
	@echo "Skipped $@: its compilers run on x86-64. Here, 'make test STRICT=ON' needs no emulator."
endif

check-no-avx2: setup-check build-all
ifeq ($(shell uname -m),x86_64)
	RINGLET_EXPECTED_KERNELS=portable $(call cached,$(BUILD)/tests/kernels/kernels_test) \
	  timeout 3600 qemu-x86_64 -cpu Nehalem $(BUILD)/tests/kernels/kernels_test
else
	@echo "Skipped: only an x86-64 build chooses between AVX2 and the general kernels."
endif

check-no-cuda: setup-build
	$(call configure,build-no-cuda,RINGLET_CUDA=OFF RINGLET_TESTS=OFF)
	$(call compile,build-no-cuda) --target ringlet
	build-no-cuda/ringlet qualify --device cuda 2>&1 | grep 'no CUDA back end'

check-emulated: build-all
	@$(call cached,$(call programs,$(BUILD)) deploy) $(PYTHON) -m pytest -rP \
	  --numprocesses $(JOBS) --dist worksteal tests/emulated

check-oracle: setup-oracle build-all
	@$(call cached,$(call programs,$(BUILD)) docs ../shared) .venv-oracle/bin/python -m pytest \
	  --numprocesses $(JOBS) --dist loadgroup tests/oracle

# FUZZERS chooses among the targets of tests/fuzz.
FUZZ_SECONDS ?= 300
fuzz: setup-fuzz
	@[ -f build-fuzz/build.ninja ] || CXX=clang++-19 cmake -B build-fuzz -G Ninja -DRINGLET_FUZZ=ON
	$(call compile,build-fuzz) --target fuzzers
	$(FIXED_ADDRESSES) tests/fuzz/run.sh build-fuzz $(FUZZ_SECONDS) $(FUZZERS)

model-cases: setup-oracle
	PYTHONPATH=tests .venv-oracle/bin/python tests/oracle/make_model_cases.py $(ONLY)

setup-%:
	@deploy/setup.sh $*
