PYTHON ?= python3
BIN = .venv/bin
PIP = $(BIN)/python -m pip install --quiet --prefer-binary --only-binary torch,spacy,numpy,scipy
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

# The pinned versions where they have wheels, and else any in pyproject.toml's ranges. If none do, an environment that
# was made for this is removed, so that another PYTHON takes effect.
.venv/requirements-dev: EXTRAS = [dev]
.venv/%: %.txt requirements.txt
	test -x $(BIN)/python || { $(PYTHON) -m venv .venv && touch .venv/unfinished; }
	$(PIP) -r $< \
		|| { echo "The pinned versions don't fit this machine. Trying others."; $(PIP) -e ".$(EXTRAS)"; } \
		|| { echo "No versions fit. docs/install.md lists what is supported."; \
		     test ! -e .venv/unfinished || rm -rf .venv; exit 1; }
	rm -f .venv/unfinished
	touch $@
