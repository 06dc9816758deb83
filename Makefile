PYTHON ?= python3
BIN := .venv/bin
# One worker more than there are cores, as many tests wait for their processes.
PYTEST = $(BIN)/pytest --dist worksteal --numprocesses $$(($$(getconf _NPROCESSORS_ONLN) + 1))
SOURCES := pyproject.toml setup.py $(wildcard src/tensorbake/imaging/native/*.[ch])

.PHONY: run test quick lint docs bench

run: .venv/installed
	$(BIN)/snakemake --cores all imagenet_val_bin
	@echo
	@echo "The outputs are in results/imagenet_val_bin. For real data:"
	@echo "  $(BIN)/snakemake --cores 32 imagenet_val_bin --config imagenet=/data/ilsvrc2012"

test: .venv/installed-dev
	$(PYTEST)

quick: .venv/installed-dev
	$(PYTEST) -m "not slow"

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.compare --reference .venv/reference/bin/python $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"tensorbake needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	@touch $@

# pip would compile on one core, and the libraries' own tests too.
.venv/installed-dev: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[docs,lint,test]'
	-$(BIN)/python -m compileall -qq -j 0 -x /tests/ .venv/lib
	$(BIN)/python -m compileall -q src
	@touch $@ .venv/installed

# The methods compared against need torch, which tensorbake's own environment must not have.
.venv/installed-bench: benchmarks/requirements.txt .venv/installed
	$(PYTHON) -m venv .venv/reference
	.venv/reference/bin/pip install --quiet --requirement $<
	@touch $@
