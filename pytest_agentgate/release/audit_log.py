"""The audit log. Each line records an event and the state after it; the last line is the state."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.locking import Lock
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.storage import check_format, load, now, replacing
from pytest_agentgate.model.rollout import FORMAT, Breaker

_LOCK_WAIT = 600


@dataclass(slots=True)
class State:
    # The day on which each finished stage of the ramp was passed.
    ramped_on: list[str] = field(default_factory=list)
    breaker: Breaker = field(default_factory=Breaker)


def default_log(plan: Path) -> Path:
    return plan.with_name(f"{plan.stem}.audit.jsonl")


class AuditLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = State()
        self._lines: list[str] = []
        if not path.exists():
            return
        try:
            self._lines = path.read_text(encoding="utf-8").strip().split("\n")
            last = json.loads(self._lines[-1])
        except OSError as error:
            raise UsageError(f"cannot read the audit log {path}: {error.strerror}") from None
        except ValueError:
            # Starting afresh could close a breaker that was tripped.
            raise self._damaged() from None
        check_format(last, path, "rollout audit log")
        self.state = load(State, last.get("state"), f"{path} is not a valid audit log")

    def last_decision(self) -> dict[str, Any] | None:
        """The latest decision's line, unless a reset has started the ramp again since."""
        for entry in self._newest_first():
            if entry["event"] in ("decision", "reset"):
                return entry if entry["event"] == "decision" else None
        return None

    def has_tripped_as(self, breaker: Breaker) -> bool:
        """Whether that trip is in this log, which then knows if it was reset."""
        logged = (entry["state"]["breaker"] for entry in self._newest_first())
        return any((b["day"], b["reasons"]) == (breaker.day, breaker.reasons) for b in logged)

    def _newest_first(self) -> Iterator[dict[str, Any]]:
        for line in reversed(self._lines):
            try:
                entry = json.loads(line)
            except ValueError:
                raise self._damaged() from None
            if not (isinstance(entry, dict) and {"event", "state"} <= entry.keys()):
                raise self._damaged()
            yield entry

    def _damaged(self) -> UsageError:
        return UsageError(f"{self.path} is not a whole audit log; restore it from a copy")

    def record(self, event: str, **details: Any) -> None:
        entry = {"format": FORMAT, "time": now(), "event": event, **details, "state": self.state}
        self._lines.append(safe_json(entry))
        with replacing(self.path) as file:
            file.write("\n".join(self._lines) + "\n")


@contextmanager
def locked_log(path: Path) -> Iterator[AuditLog]:
    """For one writer at a time, so that two jobs can't both run the rollback command."""
    busy = f"another command is using {path}; try again when it ends"
    lock = Lock(path.with_name(f".{path.name}.lock"), busy=busy, wait=_LOCK_WAIT)
    try:
        yield AuditLog(path)
    finally:
        lock.release()
