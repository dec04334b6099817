"""The fixtures of a gated test.

A test's body is handed `case`, `run` and `verdict` for each trial. They are set up as fixtures
only where another fixture asks for them.
"""

from collections.abc import Callable

import pytest

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.plugin.attempt import Attempt
from pytest_agentgate.plugin.runner import RUNNER


@pytest.fixture(scope="session")
def judge(pytestconfig: pytest.Config) -> object:
    """The judge in use: by default, AGENTGATE_JUDGE_MODEL at OPENAI_BASE_URL."""
    try:
        return pytestconfig.stash[RUNNER].session.engine.judges.configured()
    except UsageError as error:
        problem = str(error)
    pytest.fail(problem, pytrace=False)


@pytest.fixture
def case(request: pytest.FixtureRequest) -> Case:
    """The dataset's row that this item evaluates."""
    return _attempt(request).gated.case


@pytest.fixture
def verdict(request: pytest.FixtureRequest) -> Verdict:
    """How the run was graded."""
    attempt = _attempt(request)
    gated, numbers = attempt.gated, attempt.batches[0]
    if len(numbers) > 1 or gated.suite.by_hand or gated.body.is_decorated:
        pytest.fail(
            "a fixture is set up once, before the body, and cannot follow several trials, a "
            "decorator or `evaluate`; use `run` and `verdict` in the test's body",
            pytrace=False,
        )
    graded = attempt.verdict(numbers.start, request.getfixturevalue)
    if graded.decision == "error":
        pytest.fail(graded.summary, pytrace=False)
    return graded


@pytest.fixture
def run(verdict: Verdict) -> Run | None:
    """What the agent did: its output, steps and tool calls."""
    return verdict.run


@pytest.fixture
def evaluate(request: pytest.FixtureRequest) -> Callable[..., Verdict]:
    """`evaluate(output, input=None, expected=None)` grades by the test's markers."""
    return _attempt(request).evaluate


def _attempt(request: pytest.FixtureRequest) -> Attempt:
    attempt = request.config.stash[RUNNER].attempt
    if attempt is None:
        remedy = "add a `dataset`, `hard_gate` or `rubric` marker"
        pytest.fail(f"`{request.fixturename}` is for gated tests; {remedy}", pytrace=False)
    return attempt
