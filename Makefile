PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
LOWEST := .venv-lowest

.PHONY: install demo picture test lowest lint benchmark

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/undrift demo

# The README's picture is the demo's plot of errors over time.
picture: demo
	grep 'Errors over time' undrift-demo/report.html | grep -o 'base64,[^"]*' | sed -n '1s/base64,//p' | base64 -d > docs/report.png

test: $(INSTALLED)
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist loadfile

# The main job and the readers of other tools' formats, on the lowest versions that are declared.
# It installs a built wheel, so a data file that the wheel lacks shows here too. With no `learn`,
# it also shows that the rest runs without PyTorch.
lowest: export NUMBA_CACHE_DIR = $(CURDIR)/$(LOWEST)/numba
lowest:
	$(PYTHON) -m venv $(LOWEST)
	$(PYTHON) .ci/lowest.py > $(LOWEST)/constraints.txt
	$(LOWEST)/bin/pip install --quiet --no-compile --constraint $(LOWEST)/constraints.txt \
		'.[ardupilot,gnss,vio,cluster,hdf5]' hypothesis pytest
	.ci/main_job $(LOWEST)/bin/undrift
	$(LOWEST)/bin/pytest --quiet $(patsubst %,tests/io/test_%.py,devices flight_logs gnss)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[benchmarks]'
	missed=0; for script in uncalibrated imu_alone feet paper main_job attitude commands bench evidence campaign reading vehicle navigation vio networks line noise_and_drift; do \
		$(BIN)/python benchmarks/$$script.py || missed=1; done; exit $$missed
