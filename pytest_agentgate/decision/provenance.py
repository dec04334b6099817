"""Whether a run's results speak for the code at hand, and whether all that should run did."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from pytest_agentgate.common.text import counted
from pytest_agentgate.model.finding import Finding
from pytest_agentgate.model.plan import SuitePlan
from pytest_agentgate.model.record import Check, RunEvents
from pytest_agentgate.results.outcome import SuiteResults


def origins(suites: Sequence[SuiteResults]) -> dict[str, int]:
    """How many trials were come by in each way."""
    counts = Counter(
        origin
        for suite in suites
        for case in suite.outcomes.values()
        for origin, _ in case.origins
        if origin
    )
    return {origin: counts[origin] for origin in sorted(counts)}


def replay_checks(suite: SuiteResults, code: str | None) -> Iterator[Check]:
    makers = [
        maker
        for case in suite.outcomes.values()
        if case.decision != "error"
        for origin, maker in case.origins
        if origin == "replay" and (maker is None or maker != code)
    ]
    if makers:
        whose = "other code" if all(makers) else "code that the recording does not name"
        message = (
            f"the replay holds {counted(len(makers), 'run')} of {whose}, which say nothing of this "
            "code; run the agent, record it again, or use --gate-reuse"
        )
        yield Check("provenance", "needs_review", message, suite.plan.name)


def skip_findings(
    events: RunEvents, may_skip: Sequence[str], suites: Sequence[SuitePlan]
) -> dict[str, Finding]:
    """For each suite or file that skipped itself and may not."""
    # A pipeline sets `none`, so that a judge that went missing there is never green.
    spelt_out = set() if "none" in may_skip else {s.name for s in suites if s.skipped_by_its_file}

    def allowed(name: str) -> bool:
        file = name.partition("::")[0]
        forms = (name, name.partition("[")[0], file, f"{file}::")
        return any(form == rule or fnmatchcase(form, rule) for rule in may_skip for form in forms)

    skipped = {name: counted(count, "case") for name, count in events.skipped.items() if count}
    skipped |= dict.fromkeys(events.skipped_files, "the whole file")
    remedy = "let it run, or list it under `may_skip` in [tool.agentgate]"
    return {
        name: Finding("skipped", "needs_review", f"{name}: {what} skipped; {remedy}")
        for name, what in skipped.items()
        if not (name in spelt_out or allowed(name))
    }
