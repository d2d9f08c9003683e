# Every target makes its own environment in .venv, given Python 3.11+ and a C compiler.
PYTHON ?= python3
BIN := .venv/bin
NATIVE := $(shell find csrc rbmfast -name '*.[ch]' -o -name '*.pyx' -o -name '*.pxd')
# These two pin OpenBLAS to an old kernel on some machines, which would flatter rbmfast.
TIMED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE

.PHONY: demo test bench

demo: .venv/demo.installed
	$(TIMED) $(BIN)/python examples/demo.py

test: .venv/dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/cython-lint rbmfast/_core/*.pyx rbmfast/_core/*.pxd
	$(BIN)/mypy
	$(BIN)/pytest

bench: .venv/bench.installed
	$(TIMED) $(BIN)/pytest benchmarks -q $(if $(DATA),--data "$(DATA)")

# Developers' builds treat C warnings as errors. Users' builds must survive a newer compiler.
.venv/dev.installed: export CPPFLAGS += -Werror

.venv/%.installed: pyproject.toml setup.py $(NATIVE) | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv
