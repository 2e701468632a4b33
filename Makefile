PYTHON ?= python3
BIN = .venv/bin
PIP = $(BIN)/python -m pip install --quiet --prefer-binary --only-binary torch,spacy,numpy,scipy
IS_RECENT = -c 'import sys; sys.exit(sys.version_info < (3, 11))'
SOURCES = $(filter-out test_all.py,$(wildcard *.py)) paraphrase_kit labs $(wildcard scripts/bench*.py) scripts/publish.py

.PHONY: demo test lint

demo: .venv/requirements
	$(BIN)/python paraphrase.py train --model gcn --out runs/demo --resume
	$(BIN)/python paraphrase.py generate runs/demo "The teacher bought the piano after lunch." \
		"How can I fix the old bike in the garden?" "Why did the farmer hide the clock?"

test: .venv/requirements-dev
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

lint: .venv/requirements-dev
	$(BIN)/ruff check .
	$(BIN)/mypy $(SOURCES)

$(BIN)/python:
	@$(PYTHON) $(IS_RECENT) \
		|| { echo "This needs Python 3.11 or later, which $(PYTHON) isn't. Install one, as from python.org."; \
		     echo "Then name it, as in: make demo PYTHON=python3.12"; exit 1; }
	@$(PYTHON) -m venv .venv \
		|| { echo "$(PYTHON) couldn't make a virtual environment. On Debian and Ubuntu, install python3-venv."; \
		     rm -rf .venv; exit 1; }
	@touch .venv/unfinished

# The pinned versions where they have wheels, and else any in pyproject.toml's ranges. If none do, an environment that
# was made for this is removed, so that another PYTHON takes effect.
.venv/requirements-dev: EXTRAS = [dev]
.venv/%: %.txt requirements.txt | $(BIN)/python
	@$(BIN)/python $(IS_RECENT) && $(BIN)/python -m pip --version >/dev/null \
		|| { echo "This needs Python 3.11 or later, with pip, and .venv lacks that. Delete it, and try again."; exit 1; }
	$(PIP) -r $< \
		|| { echo "The pinned versions don't fit this machine. Trying others."; $(PIP) -e ".$(EXTRAS)"; } \
		|| { echo "No versions fit. docs/install.md lists what is supported."; \
		     test ! -e .venv/unfinished || rm -rf .venv; exit 1; }
	rm -f .venv/unfinished
	touch $@
