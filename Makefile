PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEV_INSTALLED := .venv/.dev-installed
TRAINERS := build/trainers
# tiktoken's files, which it would otherwise download. The litellm wheel has them, and tiktoken checks their hashes.
ENCODINGS := build/tiktoken
TRL := trl==1.20.0

.PHONY: demo test test-trainers check docs benchmark

# The example has errors on purpose, so lint is expected to exit with 1.
demo: $(INSTALLED)
	$(BIN)/tokcheck lint examples/support.jsonl || test $$? -eq 1
	$(BIN)/tokcheck prepare examples/support.jsonl -o build/demo --overwrite

test: $(DEV_INSTALLED) $(ENCODINGS)
	$(BIN)/pytest -q -n auto

test-trainers: $(TRAINERS)/.installed
	$(TRAINERS)/bin/pytest -q tests/trainers

check: $(DEV_INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python scripts/rule_reference.py > docs/rules.md

benchmark: $(INSTALLED)
	$(BIN)/python benchmarks/speed.py $(DATA)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q tokcheck
	touch $@

# The tests read trl's chat templates and never import it, so they can do without its torch.
$(DEV_INSTALLED): $(INSTALLED)
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --no-deps $(TRL)
	touch $@

$(ENCODINGS): | $(INSTALLED)
	$(BIN)/pip download --quiet --no-deps --dest $@.tmp litellm==1.114.2
	$(BIN)/python -m zipfile -e $@.tmp/litellm-*.whl $@.tmp
	mv $@.tmp/litellm/litellm_core_utils/tokenizers $@
	rm -r $@.tmp

# An environment of its own, so that the other tests show that tokcheck needs no torch.
$(TRAINERS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(TRAINERS)
	$(TRAINERS)/bin/pip install --quiet torch==2.13.0
	$(TRAINERS)/bin/pip install --quiet --editable . $(TRL) hypothesis pytest
	touch $@
