"""Tells which values of the environment, or of a request's headers, are secrets."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from pytest_agentgate.common.jsonio import structured

URL_PASSWORD = re.compile(r"://(?P<user>[^\s:/@\"]{0,200}):(?P<password>[^\s/\"\[\]]{1,200})@")
_SECRET_WORD = re.compile(
    r"(api|access|secret|private|account|app|auth)?keys?|\w*(token|secret|password|passwd)s?"
    r"|pass|passphrase|pwd|pat|credentials?|auth|authorization|cookie|signature|sig|webhook"
)
# KEY_FILE and TOKEN_URL say something about a secret.
_DESCRIBES = frozenset(
    {"file", "path", "dir", "name", "id", "url", "uri", "host", "endpoint", "header", "type"}
    | {"model", "user", "username", "domain", "version", "sock", "arn", "prefix"}
)
# Keys that open nothing.
_PUBLIC = frozenset({"public", "publishable", "sort", "partition", "routing", "idempotency"})
_ASSIGNMENT = re.compile(r"(?:^|[?&;, ])([\w-]{1,40})=([^&;,\s]+)")
_WORDS = re.compile(r"(?:(?:[A-Z]?[a-z]++|[A-Z]++)(?:[-_. ]|$))+")
# Words and small numbers, such as eu-central-1 or read:users.
_SETTING = re.compile(r"(?:(?:[A-Z]?[a-z]++|[A-Z]++|\d{1,2})(?:[-_. :/]|$))+")
_FILE = re.compile(r"(?:~|\.{0,2}|[A-Z]:)[/\\][\w./\\ -]+\.[a-z][a-z\d]{1,3}")
_UNPRONOUNCEABLE = re.compile(r"(?i)[b-df-hj-np-tv-xz]{5}")


def is_ordinary(value: str) -> bool:
    """Whether honest text may hold it: a word or two, a number, or a placeholder such as xxxx."""
    if len(value) < 8 or len(set(value[3:])) <= 2 or re.fullmatch(r"[\d.]{,11}", value):
        return True
    return len(value) < 16 and bool(_WORDS.fullmatch(value)) and not _UNPRONOUNCEABLE.search(value)


def secrets_in(name: str, value: str) -> Iterator[str]:
    """The value, if its name says so, and the credentials in a URL or a connection string."""
    if isinstance(data := structured(value), dict):
        for key, item in data.items():
            yield from secrets_in(key, str(item))
        return
    # A signed request, such as one to AWS, carries a proof and not the key.
    if re.match(r"[\w-]+ \w+=\S+,", value):
        return
    for match in URL_PASSWORD.finditer(value):
        yield from (match["password"], unquote(match["password"]))
    for key, item in _ASSIGNMENT.findall(value):
        if _names_secret(key, item):
            yield unquote(item)
    if re.match(r"[\w+:]+://", value):
        # The rest of a URL is ordinary text. A token may stand for its user, or end its path.
        yield from re.findall(r"://(\w{20,})@", value)
        if "webhook" in name.lower() or _names_secret(name, value):
            yield from re.findall(r"/([\w-]{20,})$", value)
    elif _names_secret(name, value) and not (_FILE.fullmatch(value) or os.path.exists(value)):
        yield from value.split(",")


def _names_secret(name: str, value: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    # The shell's PWD is a folder.
    if name == "PWD" or not any(map(_SECRET_WORD.fullmatch, words)) or _PUBLIC.intersection(words):
        return False
    if _SECRET_WORD.fullmatch(words[-1]):
        return True
    # API_KEY_PROD holds a key. AUTH_MODE holds words.
    return words[-1] not in _DESCRIBES and not _SETTING.fullmatch(value)
