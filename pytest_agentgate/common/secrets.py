"""Keeps keys out of every file, message and prompt, in whole or in part, encoded or not."""

import base64
import dataclasses
import html
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus

from pytest_agentgate.common.jsonio import digest, dumps, plain
from pytest_agentgate.common.secret_values import URL_PASSWORD, is_ordinary, secrets_in

MASK = "[redacted]"
# This many characters of a secret in a row are masked, wherever they stand.
_FRAGMENT = 12
# A header or a variable with more values than this holds one-time tokens, which would fill memory.
_MOST_VALUES = 50
# What `seal` leaves: whether it was most of a secret, the tag of the spelling, and the slice of it.
_SEAL = re.compile(r"\[redacted (secret|part) ([0-9a-f]{5}) (\d{1,6})-(\d{1,6})\]")
# The fields of the gate's own records by which results pair up. The project chose their values.
# A record names further ones in its `IDENTIFIERS`.
_IDENTIFIERS = frozenset({"id", "suite", "nodeid", "selected"})


class _Found(NamedTuple):
    start: int
    end: int
    spelling: str
    # Where the find starts in `spelling`.
    offset: int

    @property
    def gives_it_away(self) -> bool:
        """Keys of one provider share a prefix, so a short piece proves no leak."""
        whole = len(self.spelling)
        return self.end - self.start >= min(whole, max(20, whole // 2))


class _Index:
    """Every spelling of some secrets. The time to search a text does not grow with their number."""

    def __init__(self, secrets: Iterable[str]) -> None:
        spellings = sorted({spelling for secret in secrets for spelling in _spellings(secret)})
        self.by_tag = {_tag(spelling): spelling for spelling in spellings}
        self._short = [spelling for spelling in spellings if len(spelling) < _FRAGMENT]
        self._fragments: dict[str, list[tuple[str, int]]] = {}
        self._words: set[int] = set()
        for spelling in spellings:
            for at in range(len(spelling) - _FRAGMENT + 1):
                fragment = spelling[at : at + _FRAGMENT]
                self._fragments.setdefault(fragment, []).append((spelling, at))
            # `may_hold` is also asked about JSON, in which a spelling is escaped once more.
            for written in (spelling, _escaped(spelling)):
                for at in range(8):
                    self._words.update(_words(written.encode(errors="replace"), at))
        self._short_written = {*self._short, *map(_escaped, self._short)}

    def may_hold(self, text: str) -> bool:
        """A quick test: twelve bytes always include eight that start at a multiple of four."""
        if not self.by_tag:
            return False
        data = text.encode(errors="replace")
        clear = self._words.isdisjoint(_words(data, 0)) and self._words.isdisjoint(_words(data, 4))
        return not clear or any(map(text.__contains__, self._short_written))

    def find(self, text: str) -> Iterator[_Found]:
        """From left to right, each as long as it can be."""
        if not self.may_hold(text):
            return
        short = {
            match.start(): [(spelling, 0)]
            for spelling in self._short
            for match in re.finditer(re.escape(spelling), text)
        }
        at = 0
        while at < len(text):
            if places := self._fragments.get(text[at : at + _FRAGMENT]) or short.get(at):
                finds = (_extended(text, at, spelling, offset) for spelling, offset in places)
                yield (found := max(finds, key=lambda find: (find.end, find.gives_it_away)))
                at = found.end
            else:
                at += 1


def _words(data: bytes, start: int) -> memoryview:
    """`data` from `start`, as numbers of eight bytes."""
    view = memoryview(data)[start:]
    return view[: len(view) // 8 * 8].cast("Q")


def _extended(text: str, at: int, spelling: str, offset: int) -> _Found:
    end = at
    for expected in spelling[offset:]:
        if text[end : end + 1] != expected:
            break
        end += 1
    return _Found(at, end, spelling, offset)


def _escaped(text: str) -> str:
    return dumps(text)[1:-1]


def _tag(spelling: str) -> str:
    """Too short to confirm a guess of a password, and enough to tell a few of them apart."""
    return digest(spelling, length=5)


def _spellings(secret: str) -> set[str]:
    data = secret.encode(errors="replace")
    forms = {secret, secret.lower(), secret.upper(), _escaped(secret), ascii(secret)[1:-1]}
    forms |= {html.escape(secret), quote(data), quote(data, safe=""), quote_plus(data)}
    forms |= {data.hex(), data.hex().upper()}
    # Inside a longer Base64 text, such as Basic authentication, a secret has one of three phases.
    for skipped in range(3):
        part = data[skipped:]
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            padded = encode(part).decode()
            forms |= {padded, padded[: len(part) * 4 // 3]}
    return forms


_known: frozenset[str] = frozenset()
_values_by_name: dict[str, set[str]] = {}
_index: _Index | None = None
_lock = threading.RLock()


def _current() -> _Index:
    global _index
    if index := _index:
        return index
    with _lock:
        _index = _index or _Index(_known)
        return _index


def protect(*values: str | None) -> None:
    """Mask `values` from now on."""
    global _known, _index
    bare = (
        re.sub(r"(?i)^(bearer|basic|token|bot|api-?key) ", "", value.strip())
        for value in values
        if value
    )
    with _lock:
        if new := {value for value in bare if value not in _known and not is_ordinary(value)}:
            _known, _index = _known | new, None


def protect_named(values: Any) -> None:
    """Mask the secrets in a mapping, such as headers. Names tell which they are."""
    for name in list(values):
        _protect_value(name, str(values[name]))


def _protect_value(name: str, value: str) -> None:
    if found := list(secrets_in(name, value)):
        seen = _values_by_name.setdefault(name, set())
        if len(seen) < _MOST_VALUES:
            seen.add(value)
            protect(*found)


@contextmanager
def protecting_environment() -> Iterator[None]:
    """Mask the secrets that the environment holds, and those that it is given meanwhile."""
    protect_named(os.environ)
    putenv = os.putenv

    # A scan at any one moment would miss a key that a fixture sets and takes away again.
    def noting(name: Any, value: Any, /) -> None:
        putenv(name, value)
        # pytest sets this one three times for each test.
        if (text := os.fsdecode(name)) != "PYTEST_CURRENT_TEST":
            _protect_value(text, os.fsdecode(value))

    os.putenv = noting
    try:
        yield
    finally:
        os.putenv = putenv


def forget() -> None:
    """For a process that runs several unrelated gates, as this project's tests do."""
    global _known, _index
    with _lock:
        _known, _index = frozenset(), None
        _values_by_name.clear()


def redact(text: str) -> str:
    """`text` for a reader."""
    return _SEAL.sub(MASK, seal(text))


def seal(text: str) -> str:
    """`text` for a file that is graded later. `unseal` restores it, if the secret is known then."""
    pieces, end = [], 0
    for found in _current().find(text):
        kind = "secret" if found.gives_it_away else "part"
        part = f"{found.offset}-{found.offset + found.end - found.start}"
        pieces += [text[end : found.start], f"[redacted {kind} {_tag(found.spelling)} {part}]"]
        end = found.end
    text = "".join(pieces) + text[end:]
    return URL_PASSWORD.sub(_without_password, text) if "@" in text else text


def _without_password(match: re.Match[str]) -> str:
    return match[0] if is_ordinary(match["password"]) else f"://{match['user']}:{MASK}@"


def unseal(value: Any) -> Any:
    """Plain data as it was before `sealed_json`."""

    def restored(match: re.Match[str]) -> str:
        spelling = _current().by_tag.get(match[2])
        return spelling[int(match[3]) : int(match[4])] if spelling else match[0]

    return each_text(value, lambda text: _SEAL.sub(restored, text))


def reveals_secret(text: str) -> bool:
    """Whether `text` holds most of a known secret, or did when it was sealed."""
    sealed = any(match[1] == "secret" for match in _SEAL.finditer(text))
    return sealed or any(found.gives_it_away for found in _current().find(text))


def safe_json(value: Any, *, indent: int | None = None) -> str:
    """Strict JSON with no secret in it. Everything that is stored goes through here."""
    return _json(value, redact, indent)


def sealed_json(value: Any) -> str:
    """As `safe_json`, for a run or a reply that will be read back through `unseal`."""
    return _json(value, seal, None)


def _json(value: Any, mask: Callable[[str], str], indent: int | None) -> str:
    text = dumps(value, indent=indent)
    if _current().may_hold(text) or ("@" in text and URL_PASSWORD.search(text)):
        return dumps(_masked(value, plain(value), mask), indent=indent)
    return text


def _masked(value: Any, data: Any, mask: Callable[[str], str]) -> Any:
    """`data` is `value` as plain data. Only `value` tells a record's id from a tool's "id"."""
    if isinstance(data, list) and isinstance(value, list | tuple):
        return [_masked(*pair, mask) for pair in zip(value, data, strict=True)]
    if isinstance(data, dict) and isinstance(value, Mapping):
        return {mask(key): _masked(value.get(key), item, mask) for key, item in data.items()}
    if isinstance(data, dict) and _is_record(value):
        kept = _IDENTIFIERS.union(getattr(value, "IDENTIFIERS", ()))
        return {
            key: item if key in kept else _masked(getattr(value, key), item, mask)
            for key, item in data.items()
        }
    return each_text(data, mask)


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and value.__module__.startswith("pytest_agentgate.")


def each_text(data: Any, change: Callable[[str], str]) -> Any:
    if isinstance(data, dict):
        return {change(key): each_text(item, change) for key, item in data.items()}
    if isinstance(data, list):
        return [each_text(item, change) for item in data]
    return change(data) if isinstance(data, str) else data
