"""Groups failures by their cause, ranks the groups by risk, and routes each to an owner."""

from collections import defaultdict
from collections.abc import Sequence

from pytest_agentgate.common.command_line import join_command
from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.validation import Spec
from pytest_agentgate.model.diagnosis import FailureGroup
from pytest_agentgate.model.modes import VERSUS
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.model.regression import CaseChange
from pytest_agentgate.model.vocabulary import CAUSES, NEVER_TOLERATED, Cause
from pytest_agentgate.results.blame import Blame
from pytest_agentgate.results.outcome import Outcome, SuiteResults

_MOST_NAMED = 10
_MOST_LISTED = 10_000
Member = tuple[str, Outcome]


class Route(Spec):
    owner: str
    action: str | None = None


def routes(settings: Settings) -> dict[str, Route]:
    where = "[tool.agentgate.owners]"
    found: dict[str, Route] = {}
    causes = (*CAUSES, "unknown")
    for cause, route in settings.owners.items():
        if cause not in causes:
            raise UsageError(f"{where}: unknown cause {cause!r}; {suggestion(cause, causes)}")
        found[cause] = Route.parse({"owner": route} if isinstance(route, str) else route, where)
    return found


def diagnose(
    suites: Sequence[SuiteResults], record: RunRecord, settings: Settings
) -> list[FailureGroup]:
    distrusted = {
        status.rubric
        for suite in record.suites
        for status in suite.qualifications
        if status.status in ("unqualified", "stale")
    }
    members: defaultdict[tuple[Cause, str], list[Member]] = defaultdict(list)
    explained: defaultdict[tuple[Cause, str], dict[str, None]] = defaultdict(dict)
    remedies: dict[tuple[Cause, str], str] = {}
    for suite in suites:
        for case in suite.cases:
            if case.blame and case.excuse != "xfail":
                blame = _in_context(case.blame, case, suite, distrusted)
                members[blame.cause, blame.title].append((suite.plan.name, case))
                explained[blame.cause, blame.title].update(dict.fromkeys(blame.explains))
                remedies.setdefault((blame.cause, blame.title), blame.action)
    routed, groups = routes(settings), []
    for (cause, title), cases in members.items():
        route = routed.get(cause)
        groups.append(
            FailureGroup(
                cause,
                title,
                owner=route.owner if route else None,
                action=remedies[cause, title] or (route and route.action) or "",
                command=_command(cases),
                risk=sum(_risk(case) for _, case in cases),
                count=len(cases),
                cases=[CaseChange(s, case.id, case.summary) for s, case in cases[:_MOST_LISTED]],
                explains=list(explained[cause, title]),
            )
        )
    return sorted(groups, key=lambda group: (-group.risk, group.cause, group.title))


def _in_context(blame: Blame, case: Outcome, suite: SuiteResults, distrusted: set[str]) -> Blame:
    if blame.judged_by in distrusted:
        title = f"the judge of {blame.judged_by} is stale or failed its qualification"
        return Blame("judge", title, (blame.title, *blame.explains))
    # With no label to say otherwise, a clear loss is the candidate's and not the judge's.
    if suite.plan.grading is VERSUS and case.decision == "fail" and not case.hard:
        return Blame("unknown", "the stored output is better")
    return blame


def _risk(case: Outcome) -> float:
    return case.weight * (2 if case.hard else 1) * (2 if case.kind in NEVER_TOLERATED else 1)


def _command(cases: list[Member]) -> str:
    """It names cases, since their whole suite may meet its threshold while they still fail."""
    riskiest = sorted((case for _, case in cases), key=lambda case: -_risk(case))
    if nodeids := [case.nodeid for case in riskiest if case.nodeid]:
        return join_command(["pytest", "--agent-gate", *nodeids[:_MOST_NAMED]])
    return join_command(["agentgate", "eval", cases[0][0].partition("::")[0]])
