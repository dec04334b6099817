"""What a run would cost, without making a call."""

from collections.abc import Iterable, Iterator

from pytest_agentgate.agents.script import read_script
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.engine.model_calls import StoredUsage
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.strength.tester import StrengthTester
from pytest_agentgate.suite.suite import Suite

# Stand-ins for what is not known before the call.
_ANSWER_TOKENS = 200
_REPLY_TOKENS_PER_CRITERION = 70


def estimate(suite: Suite, cases: Iterable[Case], settings: Settings) -> Usage:
    """As if no hard rule failed and the cache were empty, and every kind of damage applied."""
    meter, total = Meter(settings), Usage()
    stored = StoredUsage(settings)
    sample = StrengthTester(settings).sample(suite)
    for case in cases:
        for number, row in enumerate(suite.trials(case)):
            if suite.needs_agent and not settings.played_back:
                total.agent_calls += 1
                if not settings.offline:
                    total.add(stored.of(suite.name, case.id, number))
            gradings = 1 + (len(sample.kinds(case.id, number)) if sample else 0)
            questions = () if settings.replay else _questions(suite, row, gradings)
            for calls, sent, received in questions:
                total.calls += calls
                total.add(meter.priced(settings.judge_model or "", calls * sent, calls * received))
    return total


def _questions(suite: Suite, case: Case, gradings: int) -> Iterator[tuple[int, int, int]]:
    """For the simulated user and each rubric: calls, and the tokens each sends and receives."""
    if suite.needs_agent and (script := read_script(case)) and script.user:
        turns = max(0, script.user.max_turns - len(script.turns))
        yield turns, _ANSWER_TOKENS * (2 + turns // 2), _REPLY_TOKENS_PER_CRITERION
    unknown = _ANSWER_TOKENS if suite.needs_agent else 0
    for calls, sent, grades in suite.grader.for_case(case).expected_calls(case):
        yield gradings * calls, sent + unknown, _REPLY_TOKENS_PER_CRITERION * grades
