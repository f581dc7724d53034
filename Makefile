PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS ?= test
DEMO := runs/demo

.PHONY: demo test lint install

demo: install
	$(BIN)/egoaco --config demo --workdir $(DEMO)
	$(BIN)/egoaco evaluate $(DEMO) --split test
	$(BIN)/egoaco evaluate $(DEMO) --split reversed
	$(BIN)/egoaco explain $(DEMO) --split test --out $(DEMO)/report
	$(BIN)/egoaco explain $(DEMO) $(DEMO)/kitchen/videos/test0.mp4 --start 0 --stop 1.5 --out $(DEMO)/attention
	$(BIN)/egoaco evaluate $(DEMO) --split test --timeline

test: install
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(TESTS)

lint:
	$(MAKE) install EXTRAS=lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npx --yes @biomejs/biome@2.6.12 ci --error-on-warnings

install: $(VENV)/installed-$(EXTRAS)

$(VENV)/installed-%: pyproject.toml requirements.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
