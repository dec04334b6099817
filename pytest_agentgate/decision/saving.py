"""Which results may become the baseline, and what they replace in it."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.locking import Lock
from pytest_agentgate.decision.pairs import clearly_rose, pair_suite
from pytest_agentgate.model.plan import RunPlan
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.results.outcome import SuiteResults
from pytest_agentgate.store.accepted import Acceptance, amended
from pytest_agentgate.store.baseline import Baseline, load_baseline

_SECONDS_TO_WAIT = 60


def why_not_saved(record: RunRecord, suites: Sequence[SuiteResults]) -> str | None:
    """What would lower the bar unnoticed, were this run the baseline."""
    cases = [case for suite in suites for case in suite.outcomes.values()]
    if any((case.hard and not case.excuse) or case.fresh_failure for case in cases):
        return "this run has a hard failure"
    for check in record.checks:
        if check.decision != "pass" and not check.name.startswith("release."):
            return f"the check {check.name} did not pass"
    # Neither has been through the checks that would show a regression.
    if record.shard:
        return "this is a shard; save the merged run"
    if record.regression and any(finding.kind == "not_run" for finding in record.findings):
        return "some cases have no result"
    if not any(case.passes for case in cases):
        return "nothing passed"
    return None


def save_baseline(
    path: Path,
    runs: Sequence[tuple[RunPlan, Sequence[SuiteResults]]],
    accepted: Sequence[Acceptance],
    *,
    pool: bool = False,
) -> list[str]:
    """Put the suites that ran whole into the file, and name them. Several runs are pooled."""
    with ExitStack() as stack:
        # Beside the file it would be left in the repository.
        lock = Path(tempfile.gettempdir(), f"agentgate-{digest(str(path.resolve()))}.lock")
        busy = f"another run has been saving {path} for a minute; save again when it has ended"
        stack.callback(Lock(lock, busy=busy, wait=_SECONDS_TO_WAIT).release)
        stored = load_baseline(path) if path.exists() else Baseline()
        meant = amended(stored, accepted)
        saved: list[str] = []
        for plan, suites in runs:
            for suite in suites:
                name = suite.plan.name
                if not _may_be_saved(suite, plan, meant, accepted):
                    continue
                if name in meant.suites and name not in saved:
                    stored.suites[name] = meant.suites[name]
                pools = pool or name in saved
                improved = not pools and clearly_rose(
                    pair_suite(suite, stored.suites.get(name)).pairs, above_accepted=True
                )
                stored.take(plan, [suite], pool=pools, improved=improved)
                saved.append(name)
        if not saved:
            return []
        gone = [name for name, kind, _ in meant.meant if kind == "deleted_suite"]
        for name in set(gone).difference(saved):
            stored.suites.pop(name, None)
        for name in {*saved, *gone}:
            naming = [
                entry.run
                for entry in accepted
                if name in entry.results or any(loss.suite == name for loss in entry.changes)
            ]
            if naming:
                stored.absorbed[name] = sorted({*stored.absorbed.get(name, ()), *naming})
        stored.save(path)
    return list(dict.fromkeys(saved))


def _may_be_saved(
    suite: SuiteResults, plan: RunPlan, baseline: Baseline, accepted: Sequence[Acceptance]
) -> bool:
    cases = suite.outcomes.values()
    if not suite.whole or all(case.decision == "error" for case in cases):
        return False
    asked = suite.plan.name in baseline.amended or any(e.run == plan.run_id for e in accepted)
    return asked or any(case.passes for case in cases)
