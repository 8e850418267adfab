# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraints requirements.lock
FRAMEWORKS := tests/traffic/proxy/frameworks

# The tests start hundreds of processes, and each would compile the SDKs anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench install-check fleet-check traces-check lock

demo: .venv/core
	@$(BIN)/harness demo

test: .venv/dev .venv/frameworks/installed
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

bench: .venv/bench .venv/phoenix/ready
	$(BIN)/python benchmarks/loop.py
	$(BIN)/python benchmarks/service.py
	$(BIN)/python benchmarks/soak.py
	$(BIN)/python benchmarks/start_up.py
	$(BIN)/python benchmarks/proxy.py
	$(BIN)/python benchmarks/cost_analysis.py
	$(BIN)/python benchmarks/quality.py
	$(BIN)/python benchmarks/patterns.py
	$(BIN)/python benchmarks/memory.py
	$(BIN)/python benchmarks/shipping.py
	$(BIN)/python benchmarks/collector.py --phoenix .venv/phoenix/bin/python
	$(BIN)/python benchmarks/scale.py

install-check: .venv/dev .venv/oldest/ready
	$(BIN)/pytest -q checks/installs
	.venv/oldest/bin/pytest -q @checks/installs/quick_tests.txt

fleet-check: .venv/fleet
	command -v weed >/dev/null || test -x .venv/seaweedfs/bin/weed || \
		micromamba create --yes --quiet --prefix $(CURDIR)/.venv/seaweedfs --channel conda-forge seaweedfs
	PATH="$$PATH:$(CURDIR)/.venv/seaweedfs/bin" $(BIN)/pytest -q -s checks/fleet

traces-check: .venv/dev .venv/traces/ready
	npm install --silent --prefix checks/traces --no-package-lock --no-audit --no-fund --ignore-scripts
	$(BIN)/pytest -q checks/traces

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --all-extras --group dev --group bench --group fleet --universal --python-version 3.11 \
		--no-header --no-annotate pyproject.toml --output-file requirements.lock
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		$(FRAMEWORKS)/requirements.in --output-file $(FRAMEWORKS)/requirements.lock
	$(BIN)/uv pip compile --quiet --all-extras --group oldest --resolution lowest-direct --python-version 3.11 \
		--no-header --no-annotate pyproject.toml --output-file checks/installs/oldest.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock uv

.venv/core: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/dev: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable '.[mcp,web,ship,memory]' --group dev
	if command -v npm >/dev/null; then \
		npm install --silent --prefix tests/traffic/proxy/programs --no-package-lock --no-audit --no-fund --ignore-scripts; fi
	@touch $@

# Other people's programs run in an environment of their own, which does not have harness.
.venv/frameworks/installed: $(FRAMEWORKS)/requirements.lock | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python --requirements $<
	@touch $@

.venv/bench: .venv/dev
	$(INSTALL) --group bench
	@touch $@

.venv/fleet: .venv/dev
	$(INSTALL) --group fleet
	@touch $@

# The oldest versions have no wheels for a newer Python.
.venv/oldest/ready: pyproject.toml checks/installs/oldest.lock | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python 3.11 $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --requirements checks/installs/oldest.lock --editable .
	@touch $@

# These need other versions of our dependencies, so each has an environment of its own.
.venv/phoenix/ready: PACKAGES = arize-phoenix 'opentelemetry-sdk<1.46'
.venv/traces/ready: PACKAGES = 'strands-agents[openai,otel]' 'smolagents[openai]' openinference-instrumentation-smolagents
.venv/phoenix/ready .venv/traces/ready: | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python $(PACKAGES)
	@touch $@
