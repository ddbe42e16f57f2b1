# Needs only make and Python 3.11 or newer. Each target first builds what it needs in .venv.
PYTHON ?= python3
# Settings for the workflow, as in: make tables CONFIG="study=open splits=1"
CONFIG ?=
# The build of torch on Linux: cpu, cu126 for an older driver or GPU, or default for CUDA 13.0.
# .venv remembers it, so say it once, as in: make install TORCH=cpu
TORCH_NOW := $(shell cat .venv/.torch 2>/dev/null || echo default)
TORCH := $(TORCH_NOW)
TORCH_INDEX ?= https://download.pytorch.org/whl

BIN := .venv/bin
LIGHT := .venv/.tables-installed
FULL := .venv/.dev-installed

.PHONY: demo rehearsal install test test-slow lint publish pull tables bench lock switch-torch

demo rehearsal: $(FULL)
	$(BIN)/snakemake --cores all --config study=$@ $(CONFIG)

install: $(FULL)

# A thread to a worker: torch's own would fight over the cores.
test: $(FULL)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-slow: $(FULL)
	$(BIN)/pytest -m slow --verbose

lint: $(FULL)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every part of a finished study, wherever it was run. Nothing is trained.
publish: $(LIGHT)
	$(BIN)/snakemake --cores 1 --force share $(if $(CONFIG),--config $(CONFIG))
	$(BIN)/dvc commit --force
	$(BIN)/dvc push

# The predictions alone, from the remote that the author has published.
pull: $(LIGHT)
	@if [ -n "$$($(BIN)/dvc remote list)" ]; then $(BIN)/dvc pull predictions; \
	else echo "This clone names no DVC remote, so there is nothing to pull."; fi

# Prints something if the study that config/config.yaml names has been run or pulled here.
OWN_RESULTS := from fundusgraph.study.resolve import load_study; \
	from fundusgraph.study.settings import Settings; \
	print(*load_study(Settings.load({"from_predictions": True})).layout.root.glob("predictions/*"))

# That study's tables, or those that CONFIG names; otherwise those of results/reference.
# --forceall, because file times say nothing in a fresh clone.
tables: $(LIGHT)
	@if [ -z "$(if $(CONFIG),given,$$($(BIN)/python -c '$(OWN_RESULTS)' 2>/dev/null || echo faulty))" ]; \
	then $(BIN)/fundusgraph rebuild; \
	else $(BIN)/snakemake --cores all --forceall --config from_predictions=true $(CONFIG); fi

# FUNDUSGRAPH_DATA names the folder that holds MFIDDR.
bench: $(FULL)
	$(BIN)/python -m benchmarks

# After a change to the dependencies in pyproject.toml. Needs uv.
LOCK := uv pip compile pyproject.toml --universal --python-version 3.11 --fork-strategy fewest \
	--constraint requirements/platforms.txt --no-annotate --custom-compile-command "make lock" --quiet
lock:
	$(LOCK) --all-extras --output-file requirements/dev.txt
	$(LOCK) --extra dvc --constraint requirements/dev.txt --output-file requirements/tables.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("fundusgraph needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

CUDA_WHEELS := (cuda-[^=]+|nvidia-[^=]+|triton)
EDIT_PINS :=
INDEX :=

# macOS has one build of torch. Another build on Linux names the CUDA wheels that it needs itself.
ifeq ($(shell uname),Linux)
ifneq ($(TORCH),default)
$(FULL): EDIT_PINS = /^$(CUDA_WHEELS)==/d; s/^(torch|torchvision)==[^ ]+/&+$(TORCH)/
$(FULL): INDEX = --extra-index-url $(TORCH_INDEX)/$(TORCH)
endif
ifneq ($(TORCH),$(TORCH_NOW))
$(FULL): switch-torch
endif
endif

# The builds' wheels share files, so the old ones go, once the new build is known to exist.
switch-torch: | $(BIN)/pip
	@$(BIN)/pip install --quiet --dry-run --no-deps $(INDEX) \
		$$(sed -E '$(EDIT_PINS)' requirements/dev.txt | grep '^torchvision==') || \
	{ echo "TORCH=$(TORCH) was not found. Say cpu, cu126 or default, and check the network." >&2; exit 1; }
	rm -f $(FULL)
	$(BIN)/pip list --format=freeze | grep -E '^(torch|torchvision|$(CUDA_WHEELS))==' | \
		xargs --no-run-if-empty $(BIN)/pip uninstall --yes
	echo $(TORCH) > .venv/.torch

.venv/.%-installed: requirements/%.txt pyproject.toml | $(BIN)/pip
	sed -E -e '$(EDIT_PINS)' $< > .venv/$*.txt
	$(BIN)/pip install $(INDEX) --requirement .venv/$*.txt
	$(BIN)/pip install --no-deps --editable .
	touch $@
