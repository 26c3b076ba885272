# Each target sets up what it needs in .venv. It takes only Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint format servers schemas constraints

demo: $(VENV)/.installed  ## the whole loop on real data; ARGS=--serve keeps the status page up
	$(BIN)/streamcheck demo $(ARGS)

test: $(VENV)/.installed-dev  ## tests that need an absent server skip, and say why
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

servers: $(VENV)/.installed-dev  ## downloads Kafka, Trino and others for the tests; needs Maven, micromamba and npm
	$(BIN)/python -m tests.services.downloads $(ARGS)

schemas: $(VENV)/.installed  ## after a change to the config or to a message
	for name in config result landing dead-letter; do $(BIN)/streamcheck schema $$name > docs/schemas/$$name.json || exit; done

constraints: $(VENV)/.installed-dev  ## pins what is installed in .venv
	(echo "# The versions that CI tests. Written by 'make constraints'."; $(BIN)/python -m pip freeze --exclude-editable) > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "streamcheck needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing streamcheck in $(VENV); the first time takes about a minute"
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing streamcheck and its test tools in $(VENV); the first time takes about two minutes"
	@$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.installed
