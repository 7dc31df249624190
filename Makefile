PYTHON ?= python3
BIN := .venv/bin

# Installs into the environment $(1). `make UV=path/to/uv` takes a quarter of pip's time.
install-into = $(if $(UV),$(UV) pip install --native-tls --python $(1),$(1)/bin/python -m pip install --no-compile) --quiet

.PHONY: install demo test test-production test-federation spark-4.0 test-platforms airflow test-airflow lint constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "TS-Finder needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(call install-into,.venv) --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/tsfinder demo

test: install
	$(BIN)/pytest

test-production: install
	$(BIN)/pytest -m production

test-federation: install
	$(BIN)/pytest -m federation

# The oldest Spark and Delta that are supported. The tests put this folder before the environment's own.
spark-4.0: .venv-spark-4.0/installed

.venv-spark-4.0/installed: tests/platforms/spark-4.0.txt | install
	$(call install-into,.venv) --no-deps --upgrade --target .venv-spark-4.0 --requirement $<
	touch $@

test-platforms: install spark-4.0
	$(BIN)/pytest -m platforms

# Airflow's Spark provider brings a pyspark of its own, which would overwrite the jobs'.
airflow: .venv-airflow/installed

.venv-airflow/installed: airflow_dags/requirements.txt
	test -x .venv-airflow/bin/python || $(PYTHON) -m venv .venv-airflow
	$(call install-into,.venv-airflow) --requirement $<
	touch $@

test-airflow: install airflow
	$(BIN)/pytest -m airflow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. Run it after changing the dependencies.
constraints:
	uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header --extra dev pyproject.toml --output-file constraints.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header airflow_dags/requirements.in --output-file airflow_dags/requirements.txt
