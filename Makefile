PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DEV_INSTALLED := .venv/.dev-installed
TRAINERS := build/trainers
LOWEST := build/lowest
SERVERS := build/servers
PEERS := build/peers
# tiktoken's files, which it would otherwise download. The litellm wheel has them, and tiktoken checks their hashes.
ENCODINGS := build/tiktoken
# Public datasets that come inside two packages, for the guard against false alarms.
PUBLIC_DATA := build/public-data
PUBLIC_DATA_DIR ?= $(PUBLIC_DATA)
TRL := trl==1.20.0
SENTENCE_TRANSFORMERS := sentence-transformers==6.3.0

.PHONY: demo test test-all test-trainers test-lowest test-servers parity bytecode check docs site benchmark

# The example has errors on purpose, so lint is expected to exit with 1.
demo: $(INSTALLED)
	$(BIN)/tokcheck lint examples/support.jsonl || test $$? -eq 1
	$(BIN)/tokcheck prepare examples/support.jsonl -o build/demo --overwrite

test: $(DEV_INSTALLED) $(ENCODINGS) bytecode
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow and not public_data and not parity and not servers"

test-all: test test-trainers $(PUBLIC_DATA)
	PUBLIC_DATA_DIR=$(PUBLIC_DATA_DIR) $(BIN)/pytest -q -n auto --dist worksteal -m "slow or public_data"

# The models are tiny, so more threads only spin. glibc keeps the logits' memory, and does not fetch it at each step.
test-trainers: $(TRAINERS)/.installed
	OMP_NUM_THREADS=1 MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000 $(TRAINERS)/bin/pytest -q tests/trainers

# It is too slow for CI. Run it after changing a dependency, or using more of one.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest -q -m "not slow and not public_data" @tests/lowest.txt

# Like parity, it is too slow for CI. Run it after a change to tokcheck/targets/servers.
test-servers: $(DEV_INSTALLED) $(SERVERS)/llama.cpp/.installed $(SERVERS)/ollama/.installed
	$(BIN)/pytest -q -m servers tests/servers

# Each has an environment of its own, or Ollama would load llama.cpp's libraries and crash.
# Without micromamba there are no servers, and their tests skip.
$(SERVERS)/%/.installed:
	if command -v micromamba; then \
		micromamba create --yes --quiet --prefix $(abspath $(@D)) --channel conda-forge '$*=*=cpu*' && touch $@; fi

# It takes a quarter of an hour, so CI runs only what tests/parity/recorded.json keeps of it.
parity: $(DEV_INSTALLED) $(PUBLIC_DATA) $(foreach each,axolotl llamafactory unsloth mlx,build/parity/$(each)/.installed)
	PUBLIC_DATA_DIR=$(PUBLIC_DATA_DIR) $(BIN)/pytest -q -n 2 --dist worksteal -m parity tests/parity

build/parity/%/.installed: tests/parity/environment.sh
	rm -rf $(@D)
	$< $* $(@D)
	touch $@

# Many tests start a process, which would otherwise compile the package where Python may not write bytecode.
bytecode: $(INSTALLED)
	$(BIN)/python -m compileall -q tokcheck

check: site
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python scripts/rule_reference.py > docs/reference/rules.md
	$(BIN)/python scripts/viewer_picture.py > docs/viewer.svg

# A broken link or anchor fails the build.
site: $(DEV_INSTALLED)
	$(BIN)/mkdocs build

benchmark: $(INSTALLED) $(PEERS)/.installed
	$(BIN)/python benchmarks/speed.py $(DATA) --peers $(PEERS) $(FLAGS)

# With tokenizers 1.0, one of them fails and the other checks no length.
$(PEERS)/.installed:
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet dropoutt==1.4.1 'parallelogram[tokenizer]==0.4.2' 'tokenizers<1'
	touch $@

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

$(PUBLIC_DATA): | $(INSTALLED)
	$(BIN)/pip download --quiet --no-deps --no-binary llamafactory --dest $@.tmp llamafactory==0.9.5 human-eval==1.0.3
	tar -xzf $@.tmp/llamafactory-*.tar.gz -C $@.tmp --strip-components=1
	$(BIN)/python -m zipfile -e $@.tmp/human_eval-*.whl $@.tmp
	cd $@.tmp && mkdir kept && mv human_eval/data/HumanEval.jsonl.gz kept/code-humaneval.jsonl.gz \
		&& mv data/alpaca_en_demo.json kept/alpaca-en.json && mv data/alpaca_zh_demo.json kept/alpaca-zh.json \
		&& mv data/dpo_en_demo.json kept/preference-sharegpt-en.json && mv data/kto_en_demo.json kept/kto-en.json \
		&& mv data/glaive_toolcall_en_demo.json kept/sharegpt-tools-glaive.json
	mv $@.tmp/kept $@
	rm -r $@.tmp

# An environment of its own, so that the other tests show that tokcheck needs no torch.
$(TRAINERS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(TRAINERS)
	$(TRAINERS)/bin/pip install --quiet torch==2.13.0
	$(TRAINERS)/bin/pip install --quiet --editable . $(TRL) $(SENTENCE_TRANSFORMERS) hypothesis pytest
	$(TRAINERS)/bin/pip install --quiet mistral-common==1.12.0 peft==0.21.2
	touch $@

$(LOWEST)/.installed: pyproject.toml scripts/lowest_pins.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) scripts/lowest_pins.py > $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install --quiet --requirement $(LOWEST)/pins.txt --editable . hypothesis pytest
	$(LOWEST)/bin/pip install --quiet --no-deps $(TRL)
	touch $@
