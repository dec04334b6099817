"""The point `complete_run`: the agent of this commit ran every suite, and passed."""

from collections.abc import Iterator

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.git import git_state, tracked_files
from pytest_agentgate.common.text import listed
from pytest_agentgate.decision.decision import decide, partial_reasons, worst
from pytest_agentgate.model.finding import Finding
from pytest_agentgate.release.sources import Evidence, Found, Lacking
from pytest_agentgate.store.accepted import amended, load_accepted
from pytest_agentgate.store.baseline import load_baseline
from pytest_agentgate.store.run_folder import read_plan
from pytest_agentgate.suite.sources import declares_suites


def complete_run(evidence: Evidence) -> Found:
    """No waiver makes a release of a run that did not pass, was filtered, or was not live."""
    record = evidence.record
    if findings := _findings(evidence):
        reasons = list(dict.fromkeys(finding.text for finding in findings))
        blocked = worst(finding.decision for finding in findings) == "block"
        raise Lacking(f"the run did not pass: {listed(reasons, 2)}", failed=blocked, waivable=False)
    if problem := next(_not_live(evidence), None):
        raise Lacking(f"{problem}; run the agent of this commit", waivable=False)
    skipped = [
        suite.name
        for suite in record.suites
        if suite.decision == "skipped"
        and record.circumstances.skipped.get(suite.name, 0) == suite.plan.cases
    ]
    skipped_files = record.circumstances.skipped_files
    if gaps := partial_reasons(record, except_for=[*skipped, *skipped_files]):
        raise Lacking(f"the run is partial: {listed(gaps, 3)}", waivable=False)
    commit, dirty = git_state(evidence.settings.root)
    waivers = {name: evidence.waiver_of_suite(name) for name in skipped}
    files = [*skipped_files, *(_uncollected(evidence) if commit else ())]
    waivers |= {name: evidence.waiver_of_suite(f"{name}::") for name in files}
    if unwaived := [name for name, waiver in waivers.items() if waiver is None]:
        remedy = f"run it, or waive it under `skipped_suites` in {evidence.release.signoffs}"
        raise Lacking(f"{listed(unwaived, 3)} did not run; {remedy}", waivable=False)
    if commit is None or record.commit != commit:
        ran, here = (sha[:12] if sha else "no commit" for sha in (record.commit, commit))
        raise Lacking(
            f"the run is of {ran}, and this is {here}; commit, and run the gate on that",
            # Only a project that is not under git has no better evidence to give.
            waivable=record.commit == commit,
        )
    if dirty or record.dirty:
        raise Lacking("tracked files differ from the commit; commit them and run the gate again")
    said = [f"{name} did not run, {waiver}" for name, waiver in waivers.items()]
    return "waived" if said else "met", "; ".join([f"a passing, live run of {commit[:12]}", *said])


def _findings(evidence: Evidence) -> list[Finding]:
    """What the record holds against the run, and what its cases come to when decided again."""
    record, plan, settings = evidence.record, read_plan(evidence.folder), evidence.settings
    found = [finding for finding in record.findings if finding.kind != "release"]
    # The plugins' checks and the business lift can't be worked out from the cases.
    found = found or [
        Finding("check", check.decision, f"{check.name}: {check.message}")
        for check in record.checks
        if check.decision != "pass" and not check.name.startswith("release.")
    ]
    if found:
        return found
    path = settings.root / plan.baseline if plan.baseline else None
    accepted = load_accepted(settings.accepted)
    baseline = amended(load_baseline(path), accepted) if path and path.exists() else None
    settings = settings.model_copy(update={"qualify": False, "baseline": path})
    again = decide(
        plan, evidence.results, settings, record.circumstances, baseline, accepted=accepted
    )
    if not again.findings and record.decision != "pass" and not record.findings:
        return [Finding("unknown", record.decision, f"its record says {record.decision}")]
    return again.findings


def _not_live(evidence: Evidence) -> Iterator[str]:
    passed = False
    for suite in evidence.live:
        name = suite.plan.name
        for case in suite.outcomes.values():
            passed |= case.decision == "pass"
            if case.reused:
                yield f"{name} reused stored model replies"
            for origin, code in case.origins if case.decision != "error" else ():
                if origin != "live":
                    yield f"{name} holds a {origin or 'result of unknown origin'}, not a live run"
                elif code != evidence.record.code:
                    yield f"{name} holds results of other code"
    if not passed:
        yield "no case passed in which the agent was called"


def _uncollected(evidence: Evidence) -> Iterator[str]:
    """Files with suites that the run never saw, because it was given other paths."""
    root = evidence.settings.root
    seen = {suite.name.partition("::")[0] for suite in evidence.record.suites}
    try:
        names = tracked_files(root, "*test_*.py", "*_test.py", "*gate_*.yaml", "*gate_*.yml")
    except UsageError:
        return
    yield from (name for name in names if name not in seen and declares_suites(root / name))
