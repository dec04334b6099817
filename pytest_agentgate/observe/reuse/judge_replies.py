"""The judge's replies, kept in the reuse store so that an offline run can be graded."""

from functools import cached_property

from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.observe.reuse.store import JUDGE, Store


class JudgeReplies:
    """Takes the place of the judge's cache.

    A key is a question's digest, and then a dot and one of the judge's address and headers.
    """

    def __init__(self, settings: Settings) -> None:
        self._store = Store(settings)
        self._file = self._store.new_file()
        self._offline = settings.offline
        self.notes = self._store.notes

    @cached_property
    def _replies(self) -> dict[str, str]:
        """Of several replies to one question, the oldest stands."""
        store = self._store
        lines = [line for path in store.files(JUDGE) for line in store.lines(path)]
        return {
            line["key"]: line["text"]
            for line in sorted(lines, key=lambda line: -line["at"])
            if isinstance(line.get("key"), str) and isinstance(line.get("text"), str)
            if not store.is_expired(line)
        }

    @cached_property
    def _from_any_address(self) -> dict[str, str]:
        return {key.partition(".")[0]: text for key, text in self._replies.items()}

    def get(self, key: str) -> str | None:
        """A fork may not know the judge's address and headers, so offline they need not match."""
        if key not in self._replies and self._offline:
            return self._from_any_address.get(key.partition(".")[0])
        return self._replies.get(key)

    def put(self, key: str, model: str, text: str) -> None:
        self._replies[key] = text = redact(text)
        line = {"at": self._store.now, "key": key, "model": redact(model), "text": text}
        self._store.append(self._file, dumps(line))

    def close(self) -> None:
        """Each reply was written as it came."""
