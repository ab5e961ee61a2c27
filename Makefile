PYTHON ?= python3
VENVS ?= .venvs
DEV = $(VENVS)/$(notdir $(PYTHON))
LOCK = .ci/constraints.txt

DEMO = golden/nested-compute-on/first-call-hoisted/before \
       golden/error-context-mesh/two-blocks-in-a-row/before \
       golden/typed-collective/imported-unreduced-psum/before \
       golden/rank1-block-shape/literal-block-and-grid/before

.PHONY: demo demo-run test test-long test-jax lint lock benchmark benchmark-install benchmark-faults tpu-compile

# jaxfix exits with 1 when it finds something, which is the point here.
demo: $(VENVS)/run/.ready
	@$(VENVS)/run/bin/jaxfix --dry-run --target-jax 0.12.1 --tpu v5e $(DEMO); test $$? -eq 1
	@$(MAKE) --no-print-directory demo-run

# The same with --run, on code whose fault only a run can show. This one installs JAX.
demo-run: $(VENVS)/demo/.ready
	@cd demo && PATH="$(abspath $(VENVS))/demo/bin:$$PATH" jaxfix --run "python -m unittest" --tpu v5e --dry-run; test $$? -eq 1

# Many tests start jaxfix anew, so its bytecode must exist even where Python is told to write none.
test: $(DEV)/.ready
	@$(DEV)/bin/python -m compileall -q cli codemods src
	$(DEV)/bin/pytest -q -n auto $(PYTEST_ARGS)

test-long: $(DEV)/.ready
	HYPOTHESIS_PROFILE=long $(DEV)/bin/pytest -q -n auto -m hypothesis

# The golden cases that hold for one release, and the probe: make test-jax JAX=0.6.2 [TESTS=tests]
test-jax: $(VENVS)/jax-$(JAX)/.ready
	$(VENVS)/jax-$(JAX)/bin/pytest -q -n auto -m jax $(or $(TESTS),tests/test_golden.py tests/test_probe.py)

lint: $(DEV)/.ready
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy

# Move the tools and libraries that the tests run with to their newest releases. Needs uv.
lock:
	uv pip compile -q --universal --upgrade --python-version 3.11 --no-header --no-annotate \
	    --extra test --extra lint --output-file $(LOCK) pyproject.toml

# ARGS go to the script: make benchmark ARGS="--only reruns"
benchmark: benchmark-install
	$(VENVS)/benchmark/bin/python benchmarks/run.py $(ARGS)

benchmark-install: $(VENVS)/benchmark/.ready
	$(VENVS)/benchmark/bin/pip install -q --force-reinstall --no-deps .

# These need Python 3.12: make benchmark-faults PYTHON=python3.12
benchmark-faults: $(VENVS)/faults/.ready
	$(VENVS)/faults/bin/python benchmarks/faults/run.py --part $(or $(PART),seen) --totals $(ARGS)
	$(VENVS)/faults/bin/python benchmarks/faults/run.py --part $(or $(PART),seen) --totals --run $(ARGS)

tpu-compile: $(VENVS)/tpu/.ready
	$(VENVS)/tpu/bin/python tools/compile_for_tpu.py

$(VENVS)/run/.ready: INSTALL = -e .
$(VENVS)/demo/.ready: INSTALL = -c $(LOCK) -e . jax absl-py
$(DEV)/.ready: INSTALL = -c $(LOCK) -e ".[test,lint]"
$(VENVS)/jax-$(JAX)/.ready: INSTALL = -e ".[test-any-jax]" jax==$(JAX) jaxlib==$(JAX) scipy
$(VENVS)/benchmark/.ready: INSTALL = ".[benchmark]"
$(VENVS)/faults/.ready: INSTALL = -e . -r benchmarks/faults/requirements.txt
$(VENVS)/tpu/.ready: INSTALL = -e . "jax[tpu]<=0.12.1" absl-py

$(DEV)/.ready: $(LOCK)
$(VENVS)/%/.ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "jaxfix needs Python 3.11 or later: set PYTHON")'
	@echo "Setting up $(@D)" >&2
	@$(PYTHON) -m venv $(@D)
	@$(@D)/bin/pip install -q $(INSTALL) >&2
	@touch $@
