# Every target sets up what it needs in $(VENV); only Python 3.11+ and make are assumed.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The sizes of the emulator's sweeps.
ENCODINGS ?= 4
PROGRAMS ?= 2000
PACKAGES ?=
# And of the checker's.
MUTANTS ?= 2000
BUILDS ?= 150
# And of the patcher's.
PATCHED ?= 600
# And of the report's.
LOOPS ?= 100
SPILLERS ?= 200
OBSERVED ?= 500
# And of the raiser's.
RETARGETED ?= 990
SAMPLE := sample:tour --target gfx942

.PHONY: help demo lab test sweeps lint format tables conformance conformance-core conformance-tools \
	corpus bench samples notebooks clean

help: ## list the targets
	@sed -n 's/^\([a-z]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{printf "make %-12s %s\n", $$1, $$2}'

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.lab $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ $(VENV)/.core $(VENV)/.lab

demo: $(VENV)/.core ## analyse a bundled sample and draw a graph
	$(BIN)/gfxflow kernels $(SAMPLE)
	$(BIN)/gfxflow prove $(SAMPLE)
	@mkdir -p build
	$(BIN)/gfxflow cfg $(SAMPLE) --function activate -o build/activate.svg

lab: $(VENV)/.lab ## open the tour in JupyterLab; FILE=... loads a file of yours
	$(BIN)/gfxflow lab --dir build/tour $(if $(FILE),"$(FILE)")

test: $(VENV)/.dev ## run the tests
	@$(BIN)/python -m compileall -q toolkit
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not sweep" $(ARGS)

sweeps: $(VENV)/.dev ## run the longer tests
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m sweep

lint: $(VENV)/.dev ## check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev ## format the source
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

tables: $(VENV)/.dev ## generate the tables of the decoder, of hazards and of issue rates, and test vectors, from LLVM 22
	$(BIN)/python -m tools.tables $(ARGS)
	$(BIN)/python -m tools.vectors
	$(BIN)/python -m tools.hazard_tables
	$(BIN)/python -m tools.issue_tables

conformance: sweeps conformance-core conformance-tools ## compare with LLVM 22, AMD's pseudocode, the host's compiler and NumPy

# The decoder, the semantics and the checks, which all else rests on.
conformance-core: $(VENV)/.dev
	$(BIN)/python -m tools.conformance $(ARGS)
	$(BIN)/python -m tools.kernel_oracles
	$(BIN)/python -m tools.hazard_tables --check
	$(BIN)/python -m tools.pseudocode --rounds $(ENCODINGS) --jobs 2
	$(BIN)/python -m tools.random_kernels --programs $(PROGRAMS) --jobs 2
	$(BIN)/python -m tools.known_answers $(PACKAGES)
	$(BIN)/python -m tools.mutants --mutants $(MUTANTS) $(PACKAGES)
	$(BIN)/python -m tools.omitted_passes --programs $(BUILDS)

# The report, the patcher and the raiser. `make test` runs a few seeds of their sweeps.
conformance-tools: $(VENV)/.dev
	$(BIN)/python -m tools.issue_tables --check
	$(BIN)/python -m tools.issue_bounds --loops $(LOOPS) $(PACKAGES)
	$(BIN)/python -m tools.spill_comments --programs $(SPILLERS)
	$(BIN)/python -m tools.lane_facts --programs $(OBSERVED) --jobs 2 $(PACKAGES)
	$(BIN)/python -m tools.random_patches --programs $(PATCHED) --jobs 2
	$(BIN)/python -m tools.patch_corpus --jobs 2 $(PACKAGES)
	$(BIN)/python -m tools.random_retargets --programs $(RETARGETED) --jobs 2
	$(BIN)/python -m tools.retarget_opcodes
	$(BIN)/python -m tools.retarget_corpus --run --jobs 2 $(PACKAGES)

corpus: $(VENV)/.core ## download the real corpus into a cache
	$(BIN)/python -m tools.corpus $(ARGS)

bench: $(VENV)/.dev corpus ## measure against llvm-objdump 22; ONLY=commands picks one
	$(BIN)/python -m benchmarks $(ONLY)

samples: $(VENV)/.dev ## rebuild the bundled samples
	$(BIN)/python data/build_samples.py

notebooks: $(VENV)/.dev ## store the notebooks' outputs and the README's pictures
	$(BIN)/python -m tools.refresh_notebooks
	$(BIN)/gfxflow cfg $(SAMPLE) --function saxpy -o docs/saxpy.svg
	$(BIN)/gfxflow prove sample:fallthrough --explain 0x1340 -o docs/evidence.svg

clean: ## remove the environment and build products
	rm -rf $(VENV) build dist
