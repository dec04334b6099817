"""Fields of a JSON Schema whose values are left open."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.common.text import clip
from pytest_agentgate.prompt_lint.findings import Finding, Quote

Place = tuple[str | int, ...]
_NAMED = ("properties", "$defs", "definitions", "patternProperties")
_SAME_FIELD = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf")
# The last word of a field's name tells an id, which has no range, and a choice, which has a list.
_NAMES_ID = re.compile(r"(?:^|_)(?:id|ids|number|no|code|index|timestamp|year)$|(?:编号|单号)$")
_NAMES_CHOICE = re.compile(
    r"(?:^|_)(?:action|status|category|decision|verdict|level|priority|severity|intent|sentiment"
    r"|label|type)$|(?:动作|状态|类别|分类|决策|等级|级别|优先级|意图|类型)$"
)


def is_schema(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if any(isinstance(value.get(key), dict) for key in _NAMED):
        return True
    return value.get("type") in ("array", "number", "integer") or "json-schema.org" in str(
        value.get("$schema")
    )


def open_fields(
    schema: dict[str, Any], file: str, line_of: Callable[[Place], int], *, strict: bool
) -> Iterator[Finding]:
    """With `strict`, free text needs a `maxLength` and a list a `maxItems` too."""
    for name, place, field in _fields(schema, schema, "(the whole output)", ()):
        if missing := _missing(name, field, strict):
            shown = clip(f"{dumps(name)}: {dumps(field)}", 160)
            message = f"the output field `{name}` has no {missing[0]}; {missing[1]}"
            yield Finding("unbounded", message, (Quote(file, line_of(place), shown),))


def _fields(
    root: Any, schema: Any, name: str, place: Place, around: dict[str, Any] | None = None
) -> Iterator[tuple[str, Place, dict[str, Any]]]:
    """`around` holds what the schema that offers this one as an alternative says of the field."""
    if not isinstance(schema, dict):
        return
    parts = schema.get("allOf") if isinstance(schema.get("allOf"), list) else []
    whole = dict(around or {})
    for part in (*(parts or ()), schema):
        whole |= _referred(root, part) | part if isinstance(part, dict) else {}
    if "anyOf" not in schema and "oneOf" not in schema:
        yield name, place, whole
    for key in _NAMED:
        members = schema.get(key)
        for member, inner in members.items() if isinstance(members, dict) else ():
            found = _fields(root, inner, str(member), (*place, key, member))
            # A definition is judged where a field refers to it, under that field's name.
            yield from (f for f in found if "def" not in key or len(f[1]) > len(place) + 2)
    for key in (*_SAME_FIELD, "allOf"):
        inner = schema.get(key)
        shared = {k: v for k, v in whole.items() if k != key} if key.endswith("Of") else None
        for index, option in enumerate(inner) if isinstance(inner, list) else [(None, inner)]:
            if key != "allOf" or is_schema(option):
                at = (*place, key) if index is None else (*place, key, index)
                yield from _fields(root, option, name, at, shared)


def _referred(root: Any, schema: dict[str, Any]) -> dict[str, Any]:
    target, reference = root, schema.get("$ref")
    if not isinstance(reference, str) or not reference.startswith("#/"):
        return {}
    for key in reference[2:].split("/"):
        target = target.get(key) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}


def _missing(name: str, field: dict[str, Any], strict: bool) -> tuple[str, str] | None:
    """What the field lacks, and the remedy."""
    if "enum" in field or "const" in field:
        return None
    kinds = field["type"] if isinstance(field.get("type"), list) else [field.get("type")]
    numeric, textual = "number" in kinds or "integer" in kinds, "string" in kinds
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    if numeric and not _NAMES_ID.search(words):
        ends = ("minimum", "maximum")
        lacking = [e for e in ends if e not in field and f"exclusive{e.title()}" not in field]
        return (" or ".join(lacking), "bound it, or give an enum") if lacking else None
    if textual and not {"pattern", "format"} & field.keys():
        if _NAMES_CHOICE.search(words):
            return "enum", "list the values that it may take"
        if strict and "maxLength" not in field:
            return "maxLength", "bound it"
    if strict and "array" in kinds and "maxItems" not in field:
        return "maxItems", "bound it"
    return None
