PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/requirements
	$(BIN)/python paraphrase.py train --model gcn --out runs/demo --resume
	$(BIN)/python paraphrase.py generate runs/demo "The teacher bought the piano after lunch." \
		"How can I fix the old bike in the garden?" "Why did the farmer hide the clock?"

test: .venv/requirements-dev
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

lint: .venv/requirements-dev
	$(BIN)/ruff check .
	$(BIN)/mypy $(filter-out test_all.py,$(wildcard *.py)) $(wildcard checks/bench*.py)

.venv/%: %.txt requirements.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r $<
	touch $@
