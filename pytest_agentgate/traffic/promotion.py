"""`agentgate promote`: from a graded case to a row on which pytest calls the agent again."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_agentgate.agents.script import is_message_list
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest, plain
from pytest_agentgate.common.locking import FolderLock
from pytest_agentgate.common.settings import WORK_FOLDER, Settings
from pytest_agentgate.common.storage import now, relative_path, work_folder
from pytest_agentgate.common.text import clip
from pytest_agentgate.inputs.identity import canonical, slug
from pytest_agentgate.inputs.text_files import reading
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.run_files import CASES, PLAN, RUN_FILES
from pytest_agentgate.store.run_folder import parse_case
from pytest_agentgate.suite.file import load_suite_file
from pytest_agentgate.traffic.bad_case_file import BadCaseFile
from pytest_agentgate.traffic.masking import Masker

# They describe the run that failed, not the question.
_OF_THE_RUN = ("timestamp", "attributes")


@dataclass(frozen=True)
class Choice:
    decisions: Sequence[str] = ("fail",)
    below: float | None = None
    ids: Sequence[str] = ()
    limit: int | None = None
    # Own fields that are not to be copied.
    drop: Sequence[str] = ()
    # The suite that `ids` are of, where several have the same ids.
    suite: str | None = None

    def takes(self, case: Mapping[str, Any]) -> bool:
        if self.ids:
            return case.get("id") in self.ids and self.suite in (None, case.get("suite"))
        score = case.get("final_score")
        low = self.below is not None and score is not None and score < self.below
        return (low or case.get("decision") in self.decisions) and case.get("excuse") != "xfail"


@dataclass(slots=True)
class Promoted:
    source: Path
    dry_run: bool
    # The ids of the new rows, by dataset.
    added: dict[str, list[str]] = field(default_factory=dict)
    duplicates: int = 0
    notes: list[str] = field(default_factory=list)


class Promotion:
    def __init__(self, settings: Settings, choice: Choice, masker: Masker) -> None:
        self._root, self._choice, self._masker = settings.root, choice, masker
        self._labels = settings.labels.resolve()

    def run(
        self, source: Path | None, to: Path | None, fields: dict[str, str | None], *, dry_run: bool
    ) -> Promoted:
        """With no `to`, each case goes to the bad cases of its own suite file."""
        path = self._cases_file(source)
        result = Promoted(path.parent, dry_run)
        targets: dict[str, Path] = {}
        files: dict[Path, BadCaseFile] = {}
        no_question = derived = added = 0
        with ExitStack() as stack:
            stack.callback(FolderLock(work_folder(self._root / WORK_FOLDER / "promote")).release)
            for case in self._chosen(path):
                if added == self._choice.limit:
                    break
                # As a row, it would lose its fault or its planted text.
                if case.derived:
                    derived += 1
                    continue
                if (row := self._row(case, path.parent)) is None:
                    no_question += 1
                    continue
                if (target := targets.get(case.suite)) is None:
                    target = targets[case.suite] = (to or self._target(case.suite)).resolve()
                if target not in files:
                    self._refuse_own_file(target, path)
                    files[target] = BadCaseFile(target, fields)
                if files[target].add(row):
                    added += 1
                else:
                    result.duplicates += 1
            for target, file in files.items():
                if file.rows:
                    result.notes += file.save(dry_run=dry_run)
                    result.added[relative_path(target, self._root)] = [r["id"] for r in file.rows]
        if added:
            result.notes += self._masker.notes()
        if derived:
            result.notes.append(
                f"left out {derived:,} that `tool_faults` or `injection` derives on every run"
            )
        if no_question:
            result.notes.append(f"left out {no_question:,} with no input to ask the agent")
        return result

    def _refuse_own_file(self, target: Path, source: Path) -> None:
        """The gate's own files look like datasets, and a new row would damage them."""
        name = relative_path(target, self._root)
        if target == self._labels:
            raise UsageError(f"{name} holds the labels; name a dataset")
        in_a_run = target.name in RUN_FILES and target.with_name(PLAN).exists()
        if in_a_run or target == source.resolve():
            raise UsageError(f"{name} is a file of a run's record; name a dataset")

    def _cases_file(self, source: Path | None) -> Path:
        if source:
            return source if source.suffix == ".jsonl" else source / CASES
        work = self._root / WORK_FOLDER
        if not (found := list(work.glob(f"*/*/{CASES}"))):
            raise UsageError(f"there is no run in {work}; name the folder of a run or a watch")
        return max(found, key=lambda path: path.stat().st_mtime_ns)

    def _chosen(self, path: Path) -> Iterator[CaseRecord]:
        """Of two lines for one trace or attempt, the later one counts."""
        offsets: dict[str, int] = {}
        absent = set(self._choice.ids)
        with reading(path), path.open("rb") as file:
            offset = 0
            for number, line in enumerate(file, 1):
                if line.endswith(b"\n") and line.strip():
                    data = _parsed(line, f"{path}:{number}")
                    key = repr([data.get(k) for k in ("suite", "id", "file", "line")])
                    absent.discard(data["id"])
                    if self._choice.takes(data):
                        offsets[key] = offset
                    else:
                        offsets.pop(key, None)
                offset += len(line)
            if absent:
                raise UsageError(f"{path} has no case {min(absent)!r}; copy the id from there")
            for offset in offsets.values():
                file.seek(offset)
                case = parse_case(file.readline(), str(path))
                # A pair or a label that was judged wrongly is the judge's failure, and the
                # judge's validation set must not reach mining as bad cases.
                of_judge = any(t.pair or (t.agreement and t.agreement.decides) for t in case.trials)
                if not of_judge and case.kind != "judge_validation":
                    yield case

    def _target(self, suite: str) -> Path:
        path = self._root / suite.partition("::")[0]
        if path.suffix not in (".yaml", ".yml", ".json") or not path.is_file():
            raise UsageError(
                f"{suite} is not in a suite file here; name a dataset to add to (`promote --to`)"
            )
        return load_suite_file(path).bad_case_file(path.parent)

    def _row(self, case: CaseRecord, folder: Path) -> dict[str, Any] | None:
        masker, own = self._masker, dict(case.fields or {})
        run = next((t for t in case.trials if not t.passed), case.trials[0]).run
        asked = _question(case, own, run)
        if not asked:
            return None
        left = {*_OF_THE_RUN, *self._choice.drop, "source"}
        rest = {key: value for key, value in (own | _answer(run)).items() if key not in left}
        whole = asked | {"expected": case.expected} | rest
        row: dict[str, Any] = masker.value(plain({k: v for k, v in whole.items() if v is not None}))
        name = self._name(case, asked, {key: row.get(key) for key in asked})
        source = {
            "id": name,
            "suite": case.suite,
            "run": folder.resolve().name,
            "file": case.file and masker.name(case.file),
            "line": case.line,
            "timestamp": own.get("timestamp"),
            "promoted": now()[:10],
            "decision": case.decision,
            "score": case.final_score,
            "why": masker.text(_reason(case)),
        }
        about = {
            "tags": [masker.name(tag) for tag in case.tags] or None,
            "weight": None if case.weight == 1 else case.weight,
            "source": {key: value for key, value in source.items() if value is not None},
        }
        # The prefix keeps it apart from its original, should one suite read both.
        head = {"id": f"bad-{name.removeprefix('bad-')}", "kind": "bad_case"}
        return head | row | {key: value for key, value in about.items() if value is not None}

    def _name(self, case: CaseRecord, asked: dict[str, Any], masked: dict[str, Any]) -> str:
        """An id that was made from the input's first words has lost the shape of what they were."""
        first, safe = next(iter(asked.values())), next(iter(masked.values()))
        if canonical(first) != canonical(safe) and case.id.startswith(slug(first)):
            return f"{slug(safe)}-{digest(masked, length=8)}"
        return self._masker.name(case.id)


def _parsed(line: bytes, where: str) -> dict[str, Any]:
    try:
        data = json.loads(line)
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or not data.keys() >= {"id", "suite", "decision"}:
        raise UsageError(f"{where} is not a graded case; grade traces with `agentgate eval` first")
    return data


def _question(case: CaseRecord, own: Mapping[str, Any], run: Run | None) -> dict[str, Any]:
    """What the user said. A failure late in a conversation needs the later turns too."""
    asked = case.input if case.input is not None or not run else run.input
    scripted = {key: own[key] for key in ("turns", "user") if own.get(key) and case.input is None}
    if scripted or (own.get("turns") and asked is not None):
        return scripted or {"input": asked}
    said = [s.text for s in run.steps if s.kind == "user" and s.text and not s.agent] if run else []
    if len(said) > 1 and asked in said and not is_message_list(asked):
        return {"input": said[0], "turns": said[1:]}
    return {} if asked in (None, "") else {"input": asked}


def _answer(run: Run | None) -> dict[str, Any]:
    """What went wrong, for `mine`. Tools' results stay out: they are whole customer records."""
    if run is None:
        return {}
    calls = [
        {"name": call.name, "args": call.args} | ({"error": call.error} if call.error else {})
        for call in run.tool_calls
    ]
    return {"output": run.output, "trajectory": {"tool_calls": calls} if calls else None}


def _reason(case: CaseRecord) -> str:
    """Names alone: a summary quotes the agent, cut short where no mask would know an address."""
    trials = [trial for trial in case.trials if not trial.passed] or case.trials
    names = [rule.name for trial in trials for rule in trial.rules if rule.status != "pass"]
    names += [name for t in trials for name, result in t.criteria.items() if result.score < 1]
    return clip(", ".join(dict.fromkeys(names))) or case.decision
