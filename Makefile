# Every path is relative, so that the checkout's own path may hold spaces.

# The interpreter that creates .venv: Python 3.15 or newer.
PYTHON ?= python3

# Inside the conda environment of environment.yml there is nothing to create.
ifeq ($(CONDA_DEFAULT_ENV),uqlib)
PY := python
ENV :=
else
PY := .venv/bin/python
ENV := .venv/.installed
endif

ifneq ($(filter-out 0 1,$(QUICK)),)
$(error QUICK is "$(QUICK)"; set it to 1 or 0)
endif
SIZE := $(if $(filter 1,$(QUICK)),--quick)
AT_ONCE := $(if $(JOBS),--jobs $(JOBS))
NOTEBOOKS := $(PY) -m tools.notebooks
BENCHMARKS := $(or $(ONLY),$(filter-out harness,$(basename $(notdir $(sort $(wildcard benchmarks/[a-z]*.py))))))
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

.PHONY: help setup reproduce study lab test lint validate faults portability refresh record references bench site lock
.NOTPARALLEL:

help: ## This list
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  make %-12s %s\n", $$1, $$2}' Makefile

.venv/.installed: requirements.lock pyproject.toml
	@test -x $(PY) || "$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 15) and "uqlib needs Python 3.15 or newer: make setup PYTHON=python3.15")'
	test -x $(PY) || "$(PYTHON)" -m venv .venv
	$(PY) -m pip install --disable-pip-version-check -r requirements.lock -e ".[dev]"
	touch $@

setup: $(ENV) ## Create .venv from the lock file; the other targets do so when needed

reproduce: $(ENV) ## Run every notebook but 10 into build/notebooks. QUICK=1, ONLY=03, SET="seed=1", JOBS=1
	$(NOTEBOOKS) run $(ONLY) $(SIZE) $(AT_ONCE) $(addprefix -p ,$(SET))

study: $(ENV) ## Turn your own study file into a report: STUDY=my.toml
	@test -n "$$STUDY" || { echo "Name the study file: make study STUDY=my.toml"; exit 2; }
	$(PY) -m uqlib run "$$STUDY"

lab: $(ENV) ## Open the notebooks in JupyterLab
	$(PY) -m jupyterlab notebooks

test: lint ## Lint, run the tests, and validate every notebook at quick size
	$(ONE_THREAD) $(PY) -m pytest -q --numprocesses $(or $(JOBS),2) --dist loadfile
	$(NOTEBOOKS) validate $(ONLY) --quick $(AT_ONCE)

lint: $(ENV) ## ruff, mypy, and the agreement of each .ipynb with its .py
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	$(NOTEBOOKS) pairs

validate: $(ENV) ## Rerun the committed notebooks under nbval at full size. ONLY=03, QUICK=1
	$(NOTEBOOKS) validate $(ONLY) $(SIZE) $(AT_ONCE)

faults: $(ENV) ## Show that validation fails on each of four faults, injected into a copy
	$(PY) -m tools.faults $(ONLY)

portability: $(ENV) ## Show that the checks pass with other seeds, threads and BLAS kernel. ONLY=03
	$(PY) -m tools.portability $(ONLY)

refresh: $(ENV) ## Rerun at full size and rewrite the committed .ipynb, the summary last. ONLY=03
	$(NOTEBOOKS) refresh $(if $(ONLY),$(ONLY) 00) $(AT_ONCE)

record: $(ENV) ## Refresh, and store the results as the expected values at both sizes. ONLY=03
	$(NOTEBOOKS) run $(ONLY) --quick --record $(AT_ONCE)
	$(NOTEBOOKS) refresh $(if $(ONLY),$(ONLY) 00) --record $(AT_ONCE)

references: $(ENV) ## Recompute the large Monte Carlo references in data/references. ONLY=gb_18
	$(PY) -m tools.references $(ONLY)

bench: $(ENV) ## Install the peers, run the benchmarks, and rewrite docs/benchmarks.md. ONLY=chaos
	$(PY) -m pip install --quiet --disable-pip-version-check -c requirements.lock -e ".[bench]"
	failed=; for topic in $(BENCHMARKS); do \
		$(ONE_THREAD) $(PY) benchmarks/$$topic.py || failed="$$failed $$topic"; \
	done; \
	$(PY) benchmarks/harness.py && { test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }; }

site: $(ENV) ## Build the notebooks, the manual and the reference as a site in build/site
	rm -rf build/site
	$(PY) -m sphinx --fail-on-warning --quiet --conf-dir tools/site --doctree-dir build/doctrees --fresh-env . build/site
	@echo "Open build/site/index.html"

lock: ## Write requirements.lock from the versions now installed
	$(PY) -m tools.lock
