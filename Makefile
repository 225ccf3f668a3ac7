# `make demo` and `make test` need only Python, make and a C++ compiler. They install the rest
# into .venv and polykern's cache folder.

PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell nproc)
export PATH := $(abspath $(VENV))/bin:$(PATH)

python := $(VENV)/bin/python
native := CMakeLists.txt pyproject.toml cmake/targets.json $(shell find bindings runtime -type f)
cxx_sources = $(shell git ls-files '*.h' '*.cpp' '*.cu' '*.cuh' '*.hip' | grep -v /templates/)
# Python 3.10 has no JAX that polykern supports, so there the module for JAX cannot be checked.
without_jax = $(if $(findstring Python 3.10.,$(shell $(python) -V)),--exclude polykern/jax.py)

.PHONY: demo test lint wheels benchmarks clean

demo: $(VENV)/installed
	$(python) -m polykern toolchain install --targets "$$(cat examples/targets.txt)"
	$(VENV)/bin/cmake -S examples -B build/demo -GNinja -Dpolykern_DIR="$(CURDIR)/cmake"
	$(VENV)/bin/cmake --build build/demo -j $(JOBS)
	$(python) -m polykern inspect build/demo/libsaxpy.so
	$(python) examples/saxpy/demo.py build/demo/libsaxpy.so
	build/demo/saxpy_demo build/demo/libsaxpy.so

test: lint $(VENV)/tools
	$(python) -m pytest -n $(JOBS) --dist loadfile
	cd kernels && $(abspath $(python)) -m pytest -n $(JOBS) --dist loadfile

lint: $(VENV)/dev
	$(python) -m ruff check .
	$(python) -m ruff format --check .
	$(python) -m mypy $(without_jax)
	@$(VENV)/bin/clang-format --dry-run --Werror $(cxx_sources)

wheels: $(VENV)/dev
	$(python) ci/wheels.py

benchmarks: $(VENV)/dev
	$(python) -m pip install --quiet --group benchmarks
	$(python) benchmarks/run.py --json build/benchmarks.json

clean:
	rm -rf build dist

$(python):
	$(PYTHON) -m venv $(VENV)
	$(python) -m pip install --quiet "pip>=25.1"

$(VENV)/installed: $(native) | $(python)
	$(python) -m pip install --quiet --editable ".[build]" \
	  --config-settings=cmake.define.POLYKERN_WERROR=$(if $(CI),ON,OFF)
	touch $@

$(VENV)/dev: $(VENV)/installed
	$(python) -m pip install --quiet --group dev
	touch $@

$(VENV)/tools: $(VENV)/dev $(wildcard python/polykern/toolchain/*.lock.json)
	$(python) -m polykern toolchain install
	touch $@
