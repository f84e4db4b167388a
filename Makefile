PYTHON ?= python3
BIN := .venv/bin
# Packages are installed uncompiled. Without a cache of bytecode, each process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-thorough test-lowest check generate docs setup

demo: setup
	$(BIN)/tune-almen train --out runs/demo

test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal

# Also the slowest tests: real kills, whole clusters and a Jupyter kernel.
test-thorough:
	TUNE_ALMEN_THOROUGH=1 $(MAKE) test

# All the tests again, on the oldest version of each dependency that pyproject.toml allows. Older MLflow cannot
# use SQLAlchemy 2.1, and does not say so.
test-lowest:
	$(PYTHON) -m venv build/lowest
	$(PYTHON) -c 'import re, tomllib; p = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
		extras = [each for name in ("lora", "mlflow", "s3", "wandb", "onnx", "serve") for each in p["optional-dependencies"][name]]; \
		print(*(re.sub(">=([^,]*).*", r"==\1", each) for each in p["dependencies"] + extras), sep="\n")' > build/lowest.txt
	build/lowest/bin/python -m pip install --quiet -r build/lowest.txt 'sqlalchemy<2.1' -e '.[dev]'
	TUNE_ALMEN_THOROUGH=1 OMP_NUM_THREADS=1 build/lowest/bin/python -m pytest -n 2 --dist worksteal

check: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# With ruff on the path, the Python reference wraps long signatures.
docs: setup
	PATH="$(abspath $(BIN)):$$PATH" zensical build --strict --clean

# The typed keywords and the settings' reference, from search_spaces/schema.py and the roles.
generate: setup
	$(BIN)/python -m tools.generate

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile -r requirements.txt -e .
	touch $@
