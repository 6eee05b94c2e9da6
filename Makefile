PYTHON ?= python3
VENV ?= .venv
RECBIAS ?= $(VENV)/bin/recbias
INSTALLED ?= $(VENV)/installed
OUT ?= results
.DEFAULT_GOAL := help

# DATASET and OUT reach the shell as variables, so that a path stays a path.
export DATASET OUT
RUN = $(RECBIAS) run --format tex --format md --root "$$OUT" $(if $(DATASET),--dataset "$$DATASET") $(ARGS)
EXPERIMENTS := $(basename $(notdir $(wildcard experiments/*.toml)))
ON_ANY_DATA := dataset lists accuracy popularity coverage filter funk_epochs fm_lambda bpr_omega pba longtail simulation
FILES = $(patsubst %,experiments/%.toml,$(1))

.PHONY: help install demo test lint test-short test-real test-lowest tables stand-ins results bench $(EXPERIMENTS)

help: ## This list
	@awk -F ':.*## ' '/^[a-z].*## / { printf "  %-28s %s\n", $$1, $$2 }' Makefile
	@echo 'DATASET=name-or-path runs a table on other data; OUT=dir and ARGS="--jobs 4" are passed on.'

install: $(INSTALLED) ## Set up .venv

SUPPORTED = import sys; sys.exit(None if (3, 11) <= sys.version_info[:2] <= (3, 14) else \
	"recbias needs Python 3.11 to 3.14, not %d.%d. Name another, as in: make demo PYTHON=python3.13" % sys.version_info[:2])

# An environment that an unsupported Python left behind would keep that Python, so it is removed.
$(VENV)/installed: pyproject.toml
	@$(PYTHON) -c '$(SUPPORTED)'
	@test ! -e $(VENV)/pyvenv.cfg || $(VENV)/bin/python -c '$(SUPPORTED)' 2>/dev/null || rm -r $(VENV)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(VENV)/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@

SHOP = --out "$$OUT/demo" --by supplier --by segment $(ARGS)
demo: $(INSTALLED) ## On synthetic data: compare, audit by supplier, fix, try the fix in an experiment, and report
	@$(RECBIAS) accuracy --algo pop-rank --algo ease --algo rp3beta --holdout 0.2 --out "$$OUT/demo" $(ARGS) && echo
	@$(RECBIAS) audit --algo ease --holdout 0.2 $(SHOP) && echo
	@$(RECBIAS) mitigate --algo ease --min-showings supplier=20 --candidates 200 $(SHOP) && echo
	@$(VENV)/bin/python experiments/demo_log.py "$$OUT/demo/lists.csv" "$$OUT/demo/synthetic-experiment.parquet"
	@$(RECBIAS) monitor --log "$$OUT/demo/synthetic-experiment.parquet" --arm arm --shares 50,50 --dataset demo \
		--by supplier --by segment --out "$$OUT/demo/experiment" $(ARGS) && echo
	@$(RECBIAS) report "$$OUT/demo" --title "What our shop recommends"

PYTEST = pytest --numprocesses 2 --dist worksteal

test: $(VENV)/installed-dev ## ruff, mypy and pytest
	@$(MAKE) --no-print-directory --jobs 2 lint test-short

lint: $(VENV)/installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# The tests start many processes, and each would compile the package if Python is set to store no bytecode.
test-short: $(VENV)/installed-dev
	$(VENV)/bin/python -m compileall -q recbias_cli
	$(VENV)/bin/$(PYTEST) -m "not long"

test-real: $(VENV)/installed-dev ## The long tests: real data, the guides' examples, interrupted runs and repeated trials
	$(VENV)/bin/$(PYTEST) -m long

# Each lower bound in pyproject.toml becomes a pin, so that pip installs that very version or fails.
PINS = import re, tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*(re.sub(r"(\[.*\])?>=", "==", one) for one in project["dependencies"] + project["optional-dependencies"]["dask"]), sep="\n")
HAS_WHEELS = import sys; sys.exit(None if (3, 11) <= sys.version_info[:2] <= (3, 12) else \
	"The lowest versions need Python 3.11 or 3.12. Name one, as in: make test-lowest PYTHON=python3.11")

.venv-lowest/installed: pyproject.toml
	@$(PYTHON) -c '$(HAS_WHEELS)'
	$(PYTHON) -m venv --clear $(@D)
	@$(PYTHON) -c '$(PINS)' > $(@D)/pins.txt
	$(@D)/bin/python -m pip install --quiet --constraint $(@D)/pins.txt --editable '.[dask,test]'
	touch $@

test-lowest: .venv-lowest/installed ## The quick tests on the lowest versions that pyproject.toml allows
	.venv-lowest/bin/$(PYTEST) -m "not slow"

tables: $(INSTALLED) ## Every table and figure of both papers that the data at hand allows
	@$(RUN) --skip-missing $(call FILES,$(if $(DATASET),$(ON_ANY_DATA),$(EXPERIMENTS)))
	@$(if $(DATASET),,$(MAKE) --no-print-directory table17)

stand-ins: $(INSTALLED) ## The 2015 paper's tables and figures on three real stand-ins for its data
	$(MAKE) DATASET=ml1m-plots dataset lists accuracy popularity coverage filter funk_epochs fm_lambda bpr_omega pba simulation
	$(MAKE) DATASET=movietweetings $(filter yahoo_%,$(EXPERIMENTS))
	$(MAKE) bookcrossing_stand_in

results: $(INSTALLED) ## Regenerate experiments/results and the generated parts of docs/
	$(MAKE) OUT=experiments/results ml100k_filter ml1m_dataset ml1m_accuracy ml1m_filter ml1m_longtail longtail
	$(MAKE) OUT=experiments/results stand-ins adressa gowalla
	$(VENV)/bin/python experiments/update_docs.py

# The peers' libraries conflict with each other, so they have two environments.
PEER_PYTHON ?= python3.13
EVALUATOR_PYTHON ?= python3.11
.venv-peers/installed: WITH = $(PEER_PYTHON)
.venv-evaluators/installed: WITH = $(EVALUATOR_PYTHON)
.venv-%/installed: experiments/benchmarks/%.txt
	$(WITH) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	touch $@

bench: $(INSTALLED) .venv-peers/installed .venv-evaluators/installed ## Time recbias and its peers (needs ml1m and 12 GB of disk)
	$(VENV)/bin/python experiments/benchmarks/bench.py .venv-peers/bin/python .venv-evaluators/bin/python $(PARTS)
	$(VENV)/bin/python experiments/update_docs.py

$(EXPERIMENTS): $(INSTALLED)
	@$(RUN) $(call FILES,$@)

table1: lists ## One user's lists
table3: dataset ## The data
table4 table5 table14: accuracy ## Accuracy, overlap, and every metric
table6 table10 fig1 fig3: popularity ## Popularity
table7: ml100k_filter ## The popularity filter on ML-100k
table8 table9 fig5 fig17: coverage ## Coverage and concentration
table11 longtail-fig1: ml1m_dataset ## The statistics and long tail of ML-1M
table12: netflix_accuracy ## Netflix
table13: ml1m_accuracy ## ML-1M
table15: yahoo_accuracy ## Yahoo! Movies
table16: bookcrossing_accuracy ## BookCrossing
table17 table18: ## (the hotel and mobile-game data were never published)
	@echo "Skipped Tables 17 and 18: their hotel and mobile-game data were never published." >&2
table19: filter ## The popularity filter on ml400k
table20: ml1m_filter ## The popularity filter on ML-1M
table21: yahoo_filter ## The popularity filter on Yahoo! Movies
table22 table23 fig15 fig16: pba ## Personalized Bias Adjustment
fig2 fig4: yahoo_popularity ## Popularity on Yahoo! Movies
fig6: yahoo_coverage ## Concentration on Yahoo! Movies
fig7: simulation ## The feedback loop
fig8: yahoo_simulation ## The feedback loop on Yahoo! Movies
fig9: funk_epochs ## Funk-SVD by epochs
fig10: fm_lambda ## FM by penalty
fig13: bpr_omega ## BPR with popularity sampling
fig14: yahoo_bpr_omega ## The same on Yahoo! Movies
longtail-fig2: ml1m_longtail ## The 2017 paper on ML-1M
longtail-fig3: longtail ## The 2017 paper on Epinions
table16-stand-in: bookcrossing_stand_in ## BookCrossing's table on a subset of it
macr: adressa ## Tuned EASE beside the results of Wei et al. 2021
lightgcn: gowalla ## Tuned RP3beta beside the results of He et al. 2020
table2: $(INSTALLED) ## The algorithms
	@$(RECBIAS) algorithms
