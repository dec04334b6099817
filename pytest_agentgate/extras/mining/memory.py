"""What earlier runs found: each rule's status, and the inputs that were learnt from."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_agentgate.common.storage import read_versioned, write_json
from pytest_agentgate.extras.mining.candidates import Candidate
from pytest_agentgate.extras.mining.results import FORMAT, Mined, Remembered, Status
from pytest_agentgate.extras.mining.rubric_file import write_rubric

_STATE = "memory.json"
_IF_STABLE: dict[Status, Status] = {
    "active": "active",
    "recovered": "active",
    "degraded": "recovered",
    "removed": "recovered",
}
_IF_NOT: dict[Status, Status] = {
    "active": "degraded",
    "recovered": "degraded",
    "degraded": "removed",
    "removed": "removed",
}


@dataclass(slots=True)
class Memory:
    format: int = FORMAT
    version: int = 0
    rules: list[Remembered] = field(default_factory=list)
    # Digests of the inputs.
    trained_on: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "Memory":
        path = folder / _STATE
        return read_versioned(path, cls, "rule memory") if path.exists() else cls()

    def candidates(self) -> list[Candidate]:
        """Removed rules too: they could not recover otherwise."""
        return [
            Candidate(r.text, "memory", r.rule, r.layer, r.subject, r.handicap) for r in self.rules
        ]

    def after(
        self, stable: Sequence[Candidate], data: str, groups: Iterable[str], *, judged: bool
    ) -> "Memory":
        """The stable rules come first, in order. Without the judge, its rules were not tried."""
        version = self.version + 1
        earlier = {rule.identity: rule for rule in self.rules}
        seen: Counter[str] = Counter()
        rules = []
        for c in stable:
            seen[c.identity] += 1
            identity = f"{c.identity} #{seen[c.identity]}"
            new = Remembered(
                identity, c.text, c.rule, c.layer, c.subject, c.handicap, "active", version, data
            )
            if old := earlier.pop(identity, None) or _pop_merged(earlier, c.merged):
                moved = _moved(old, _IF_STABLE, version, data)
                new.status, new.since = moved.status, moved.since
            rules.append(new)
        rules += [
            _moved(old, _IF_NOT, version, data) if judged or old.rule is not None else old
            for old in earlier.values()
        ]
        return Memory(FORMAT, version, rules, sorted({*self.trained_on, *groups}))

    def rubric_path(self, folder: Path) -> Path:
        return folder / f"v{self.version:04}.yaml"

    def write(self, folder: Path, mined: Mined) -> None:
        """The state goes last, so a run that is killed here leaves the earlier one in force."""
        rubric = self.rubric_path(folder)
        if mined.rubric:
            write_rubric(rubric, mined.rubric)
        write_json(rubric.with_suffix(".json"), mined)
        write_json(folder / _STATE, self)


def _pop_merged(earlier: dict[str, Remembered], texts: Collection[str]) -> Remembered | None:
    return next((earlier.pop(key) for key, old in earlier.items() if old.text in texts), None)


def _moved(old: Remembered, moves: dict[Status, Status], version: int, data: str) -> Remembered:
    status = moves[old.status]
    # The same finding on the same pairs is no second piece of evidence.
    repeated = data == old.tried_on and old.status in moves.values()
    if repeated or status == old.status:
        return replace(old, tried_on=data)
    return replace(old, status=status, since=version, tried_on=data)
