"""What the agent said and did in the baseline's run, to show beside a failure.

A baseline is committed, so it holds nobody's words. These lie with the cache, which CI carries from
the default branch to a pull request, and nothing is lost without them.
"""

import contextlib
import json
from pathlib import Path

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.pii import mask_pii
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import work_folder, write_json
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.report.failure import brief_account
from pytest_agentgate.store.baseline import load_baseline
from pytest_agentgate.store.run_folder import read_cases

_MOST_RUNS = 10
_MOST_CASES = 10_000


def remember_answers(record: RunRecord, folder: Path, settings: Settings) -> None:
    """Does nothing unless the run went into a baseline."""
    if not (settings.save_baseline and settings.save_baseline.exists()) or settings.no_cache:
        return
    with contextlib.suppress(UsageError, OSError):
        suites = load_baseline(settings.save_baseline).suites.values()
        if not any(record.run_id in suite.runs for suite in suites):
            return
        answers = {}
        for case, _ in zip(read_cases(folder), range(_MOST_CASES), strict=False):
            if run := next((trial.run for trial in case.trials if trial.passed), None):
                answers[digest(case.suite, case.id)] = mask_pii(brief_account(run))
        kept = work_folder(settings.cache_dir) / "answers"
        write_json(kept / f"{record.run_id}.json", {"format": 1, "answers": answers})
        for old in sorted(kept.glob("*.json"))[:-_MOST_RUNS]:
            old.unlink()


class Earlier:
    def __init__(self, record: RunRecord, settings: Settings) -> None:
        self._answers: dict[str, str] = {}
        self._retried = {}
        if record.regression:
            self._retried = {(case.suite, case.id): case for case in record.regression.retried}
            for run_id in record.regression.baseline_runs:
                path = settings.cache_dir / "answers" / f"{Path(run_id).name}.json"
                with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
                    self._answers |= json.loads(path.read_bytes())["answers"]

    def lines(self, suite: str, case_id: str) -> list[str]:
        lines = []
        if answer := self._answers.get(digest(suite, case_id)):
            lines.append(f"before:   {answer}")
        if case := self._retried.get((suite, case_id)):
            before, fresh = ("{} of {}".format(*counts) for counts in (case.before, case.fresh))
            now = f"{fresh} fresh trials" if case.fresh[1] else "not now, on the same model replies"
            lines.append(f"passed:   {before} trials in the baseline, and {now}")
            lines += (case.first_difference or "").splitlines()
        return lines
