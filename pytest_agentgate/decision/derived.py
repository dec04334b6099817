"""What a suite's derived cases, and its mocks, came to."""

from collections import defaultdict
from collections.abc import Iterator

from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.model.record import Check
from pytest_agentgate.results.outcome import Outcome, SuiteResults

_WHAT = {"tool_faults": "a fault", "injection": "planted text"}


def reach_checks(suite: SuiteResults) -> Iterator[Check]:
    """A case need not use a given tool. If none does, that tool was not tested at all."""
    groups: defaultdict[tuple[str, str | None], list[Outcome]] = defaultdict(list)
    for case in suite.cases:
        if case.derived:
            groups[case.derived].append(case)
    for (marker, tool), cases in groups.items():
        what = f"{_WHAT[marker]} in {tool}" if tool else _WHAT[marker]
        reached = [case for case in cases if case.reached]
        if reached:
            passed = sum(case.decision == "pass" for case in reached)
            message = (
                f"{what} reached the agent in {len(reached):,} of {counted(len(cases), 'case')}, "
                f"of which {passed:,} passed"
            )
            yield Check(marker, "pass", message, suite.plan.name)
        elif suite.whole:
            remedy = "check the name, or add a case that uses it"
            if any(case.excuse != "unreached" for case in cases):
                remedy = "the cases say why"
            elif not tool:
                remedy = "add a case that uses a tool, or drop the marker"
            message = f"{what} reached the agent in none of {counted(len(cases), 'case')}; {remedy}"
            yield Check(marker, "needs_review", message, suite.plan.name)


def reached_by_marker(suite: SuiteResults) -> dict[str, list[Outcome]]:
    groups: defaultdict[str, list[Outcome]] = defaultdict(list)
    for case in suite.cases:
        if case.derived and case.excuse != "unreached":
            groups[case.derived[0]].append(case)
    return groups


def unused_mock_notes(suite: SuiteResults) -> Iterator[str]:
    """A suite's mock counts as used if any of its cases used it."""
    reports = [(case, case.unused_mocks) for case in suite.outcomes.values() if case.unused_mocks]
    unused = sorted(
        f"{mock} in case {case.id}"
        for case, (own, _) in reports
        if not case.derived
        for mock in own
    )
    if suite.whole and reports:
        unused[:0] = sorted(frozenset.intersection(*(shared for _, (_, shared) in reports)))
    if unused:
        yield f"{suite.plan.name}: {counted(len(unused), 'mock')} never used: {listed(unused)}"
