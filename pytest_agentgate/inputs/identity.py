"""Ids and digests of cases, the same in every process and for every file format."""

import dataclasses
import hashlib
import re
from collections.abc import Iterator, Mapping
from datetime import date, time
from enum import Enum
from itertools import islice
from typing import Any

from pytest_agentgate.common.secrets import redact, reveals_secret
from pytest_agentgate.inputs.values import Numeral

_WORD = re.compile(r"[^\W_]+")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+| id='\d+'")
_SLUG = 32
_SEARCHED_FOR_SECRETS = 500
# How an id that was made from an input ends: a digest, and a count if the row repeats.
_MADE_ID = re.compile(r".-[0-9a-f]{8}(-[0-9]+)?$")


def canonical(value: Any) -> str:
    """One spelling for `120`, `120.0` and a cell's "120". Unknown objects are never iterated."""
    if type(value) is str:
        return f"{len(value)}:{value}"
    if value is None:
        return "~"
    if type(value) is int:
        return canonical(str(value))
    if isinstance(value, Mapping):
        pairs = sorted(canonical(k) + canonical(v) for k, v in value.items() if v is not None)
        return "{" + "".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + "".join(map(canonical, value)) + "]"
    if isinstance(value, set | frozenset):
        return "[" + "".join(sorted(map(canonical, value))) + "]"
    return canonical(simplified(value))


def simplified(value: Any) -> Any:
    """The text, or the mapping of fields, that stands for a value that is not a container."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Numeral):
        value = float(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, str | int | float):
        return str.__str__(str(value))
    if isinstance(value, date | time):
        return value.isoformat()
    if not isinstance(value, type):
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if hasattr(type(value), "model_fields"):
            return dict(value)
    return _ADDRESS.sub("", str(value))


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def texts_in(value: Any) -> Iterator[str]:
    """Each value inside `value` as text, without the keys."""
    if type(value) is str:
        yield value
    elif isinstance(value, Mapping):
        for key in sorted(value, key=canonical):
            # Who speaks is part of a message's form, as keys are.
            if key != "role":
                yield from texts_in(value[key])
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value if isinstance(value, list | tuple) else sorted(value, key=canonical):
            yield from texts_in(item)
    elif value is not None:
        yield from texts_in(simplified(value))


def slug(value: Any) -> str:
    """The first words of an input, in a form that `-k` can select."""
    text = value if type(value) is str else " ".join(islice(texts_in(value), 8))
    # Results pair up by their ids, so no id is masked later on.
    if reveals_secret(text[:_SEARCHED_FOR_SECRETS]):
        text = redact(text[:_SEARCHED_FOR_SECRETS])
    words = "-".join(_WORD.findall(text[: 2 * _SLUG].lower()))
    if len(words) > _SLUG:
        words = words[: _SLUG + 1].rpartition("-")[0] or words[:_SLUG]
    return words or "case"


def id_without_words(case_id: str) -> str:
    """The id as a committed file may hold it: one made from an input becomes a digest of itself.

    It depends on the id alone and changes nothing a second time, so it can be applied to the
    ids of a file that was stored with their words.
    """
    return f"#{fingerprint(case_id)}" if _MADE_ID.search(case_id) else case_id
