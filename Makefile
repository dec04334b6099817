# Each target sets up what it needs in a .venv folder.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
UV := .venv-uv/bin/uv
UV_INSTALL := $(UV) pip install --quiet --compile-bytecode
# The tests that lean most on pytest, xdist and openai, and that need no extra.
OLDEST_TESTS := tests/gate/test_plain_pytest.py tests/gate/test_agents_and_fixtures.py \
	tests/gate/test_many_processes.py tests/gate/test_judge_calls.py tests/gate/test_baseline.py \
	tests/agents/test_remote.py tests/test_init.py

.PHONY: demo test test-oldest lint install-with-uv

demo: .venv/.demo
	cd example_project && $(BIN)/pytest --agent-gate

test: .venv/.test
	$(BIN)/pytest -n auto $(ARGS)

# The core alone, beside the oldest pytest, xdist and openai that it allows.
test-oldest: .venv-oldest/.test
	.venv-oldest/bin/pytest -n auto $(OLDEST_TESTS) $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# What `test` and `lint` would install, in less time. uv does not read pip's settings.
install-with-uv: | .venv/pyvenv.cfg $(UV)
	$(UV_INSTALL) --python .venv --editable '.[test,lint]'
	touch .venv/.test .venv/.demo

$(UV):
	$(PYTHON) -m venv .venv-uv
	.venv-uv/bin/pip install --quiet --disable-pip-version-check uv

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable '.[test,lint]'
	touch $@ .venv/.demo

.venv-oldest/.test: pyproject.toml .ci/oldest.txt | $(UV)
	$(UV) venv --quiet --clear --python $(PYTHON) .venv-oldest
	$(UV_INSTALL) --python .venv-oldest --editable . --requirements .ci/oldest.txt \
		pytest-asyncio pytest-rerunfailures pytest-timeout
	touch $@
