"""Finds the standard fields in a row, by their own names or through `fields=`."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.check_fields import reads_as_checks, reads_as_expectation
from pytest_agentgate.inputs.fields import COLUMNS, FIELDS, KIND_HINTS, Fields
from pytest_agentgate.inputs.identity import canonical
from pytest_agentgate.inputs.table_layout import name_key
from pytest_agentgate.inputs.values import Numeral
from pytest_agentgate.model.case import lookup

# A field's place in the data: a path, the columns that make it up, or None for "not that field".
Paths = Mapping[str, str | list[str] | dict[str, str] | None]

_ABSENT: Any = object()
_ALL_COLUMNS = "*"
_PREFERENCE = {key: rank for rank, key in enumerate(COLUMNS)}
# The fields that say what is asked; the other standard ones are housekeeping or stored answers.
_QUESTION = ("input", "expected", "turns", "user", "label")
_TEXTS = ("input", "output", "chosen", "rejected")
# Of a recorded row. The first are part of the stored answer, and so of no digest of the question.
_STORED_CALLS = ("toolcalls", "intermediatesteps", "steps")
_CALLS = (
    *(*_STORED_CALLS, "toolscalled", "toolsused", "tooluses", "functioncall", "functioncalls"),
    *("observations", "工具调用"),
)
_DOCUMENTS = (
    *("context", "contexts", "documents", "retrievalcontext", "retrievedcontexts"),
    *("sourcedocuments", "上下文", "检索结果"),
)
# A table with such a column is not one whose columns together are the input: the column is the
# input under another name, or holds the answer, which the agent must not be shown.
_ASKS_OR_ANSWERS = re.compile(
    r"question|query|prompt|utterance|^text$|^message$|instruction|answer|response|reference|"
    r"^target$|^ideal$|truth|^gold|问题|提问|提示词|答案|回复"
)
_CORE = ("input", "output", "trajectory", "turns", "user", "chosen")


class _Shape(NamedTuple):
    """What follows from a row's keys alone. Most rows of a dataset share one."""

    standard: list[tuple[str, Any]]
    # Each key of the user's own, its folded name, and the paths below it that `fields` takes.
    own: list[tuple[Any, str, list[str]]]
    hints: list[Any]
    # The keys under which a recorded row may list its tool calls, beside its output.
    calls: list[Any]
    # The keys under which a recorded row may hold the documents that the agent had.
    documents: list[Any]
    # The parts of a field that is made of several columns: {field: {part: path}}.
    parts: dict[str, dict[str, str]]
    # The columns that may stand for the input of a table that has none.
    flat_input: list[Any]
    # The keys that read as checks, and that nothing says how to apply.
    checks: list[Any]
    # The keys such as `metadata`, where other tools let people keep their checks.
    metadata: list[Any]


class Mapped(NamedTuple):
    row: Fields
    # The standard and mapped fields that hold something.
    values: dict[str, Any]
    shape: _Shape

    @property
    def kind_hints(self) -> tuple[str, ...]:
        return tuple(str(self.row[key]) for key in self.shape.hints)


class FieldMap:
    def __init__(
        self,
        fields: Paths | None,
        *,
        pairs: bool = False,
        recorded: bool = False,
    ) -> None:
        given = {COLUMNS.get(name_key(name), name): path for name, path in (fields or {}).items()}
        self._parts = _parts(given)
        self._starred = [name for name, path in given.items() if path == _ALL_COLUMNS]
        self.paths = {
            name: path
            for name, path in given.items()
            if isinstance(path, str) and path != _ALL_COLUMNS and not _is_part(name)
        }
        self._given = {**given, **self._parts}
        self._part_paths = [path for parts in self._parts.values() for path in parts.values()]
        self._named = {
            name_key(text.partition(".")[0])
            for text in (*given, *self.paths.values(), *self._part_paths)
        }
        self.recorded = recorded
        self._unmatched = dict(self.paths)
        self._question = [
            *_QUESTION,
            *(("chosen", "rejected") if pairs else ()),
            *sorted(name for name in self.paths if name not in (*FIELDS, "tool_calls")),
        ]
        self._shapes: dict[tuple[Any, ...], _Shape] = {}
        self.columns = {
            **{key: "" if name in given else name for key, name in COLUMNS.items()},
            **{name_key(path.partition(".")[0]): "" for path in self.paths.values()},
            **{name_key(path): "" for path in self._part_paths},
            **{name_key(path): name for name, path in self.paths.items()},
        }

    def mentions(self, key: str) -> bool:
        """Whether `fields` names this key, and so says that the user knows what it is."""
        return name_key(key) in self._named

    def is_claimed(self, key: str) -> bool:
        """Whether `fields` gives this key, as a whole, a meaning or a source of its own."""
        return key in self._given or key in self.paths.values()

    def apply(self, data: Mapping[Any, Any]) -> Mapped:
        keys = tuple(data)
        shape = self._shapes.get(keys) or self._shape(keys)
        row = Fields(data)
        values = {}
        for name, key in shape.standard:
            value = row[name] = data[key]
            # pandas writes NaN for an empty cell.
            if value is not None and (type(value) is not float or value == value):
                values[name] = value
        if self.paths:
            found = {name: lookup(row, path, _ABSENT) for name, path in self.paths.items()}
            for name, value in found.items():
                if value is not _ABSENT:
                    row[name] = value
                    self._unmatched.pop(name, None)
                    if value is not None and (type(value) is not float or value == value):
                        values[name] = value
        for name, parts in shape.parts.items():
            values[name] = row[name] = _assembled(row, name, parts)
        for name in _TEXTS:
            if type(values.get(name)) is Numeral:
                values[name] = row[name] = str(values[name])
        return Mapped(row, values, shape)

    def question(self, mapped: Mapped, data: Mapping[Any, Any]) -> str:
        """All of a row but its housekeeping and stored answers, in canonical form."""
        values = mapped.values
        parts = [name + canonical(values[name]) for name in self._question if name in values]
        for key, folded, taken in mapped.shape.own:
            value = data[key]
            for path in taken:
                value = _without(value, path)
            if value is not None:
                parts.append(folded + canonical(value))
        return "\0".join(parts)

    def is_row(self, data: Mapping[Any, Any]) -> bool:
        """Whether `data` has a field that makes a case, and so is no message of a transcript."""
        found = Fields(data)
        shape = self._shape(tuple(data))
        return (
            any(name in _CORE for name, _ in shape.standard)
            or bool(shape.parts)
            or any(
                lookup(found, path) is not None
                for name, path in self.paths.items()
                if name in _CORE
            )
        )

    def remedy(self, name: str, row: Mapping[Any, Any]) -> str:
        """How to get the field `name` out of this row."""
        if name not in self.paths:
            if name in row:
                return "fill it in, or remove the row"
            keys = ", ".join(map(str, list(row)[:12]))
            return (
                f"it has {keys or 'nothing'}; add it, or map it with fields={{{name!r}: ...}}, "
                "which takes one column or a list of them"
            )
        level, rest, above = row, self.paths[name], ""
        if lookup(row, rest, _ABSENT) is not _ABSENT:
            return f"fill in {rest!r}, or remove the row"
        while "." in rest and isinstance(
            below := structured(lookup(level, rest.partition(".")[0])), Mapping
        ):
            head, _, rest = rest.partition(".")
            level, above = below, f"{above}{head}."
        known = [f"{above}{key}" for key in list(level)[:50]]
        return f"fields maps it to {self.paths[name]!r}; {suggestion(self.paths[name], known)}"

    def check_all_matched(self, source: str, example: Mapping[Any, Any]) -> None:
        for name in self._unmatched:
            raise UsageError(f"{source}: no row has {name!r}: {self.remedy(name, example)}")

    def _shape(self, keys: tuple[Any, ...]) -> _Shape:
        parts = _parts({key: key for key in keys if isinstance(key, str)})
        parts = {name: each for name, each in parts.items() if name not in self._given}
        parts |= self._parts
        taken_whole = (*self.paths.values(), *(p for each in parts.values() for p in each.values()))
        whole = set(map(name_key, taken_whole))
        folded = {key: name_key(str(key)) for key in keys if name_key(str(key)) not in whole}
        standard: dict[str, Any] = {}
        own = []
        for key in sorted(folded, key=lambda k: (k not in FIELDS, _PREFERENCE.get(folded[k], 0))):
            name = COLUMNS.get(folded[key])
            if name and name not in self._given and name not in standard:
                standard[name] = key
            elif self.recorded and folded[key] in _STORED_CALLS:
                continue
            elif name not in self.paths:
                split = (path.partition(".") for path in self.paths.values())
                taken = [rest for head, _, rest in split if name_key(head) == folded[key]]
                own.append((key, folded[key], taken))
        calls = [key for key in folded if folded[key] in _CALLS and key not in self._given]
        if "tool_calls" in self.paths:
            calls.append("tool_calls")
        hints = [key for key in folded if folded[key] in KIND_HINTS]
        documents = [key for key in folded if folded[key] in _DOCUMENTS and key not in self._given]
        documents += [name for name in self.paths if name_key(name) in _DOCUMENTS]
        own_keys = {each[0] for each in own}
        free = [key for key in folded if key in own_keys and key not in hints]
        unnamed = [key for key in free if not self.mentions(str(key))]
        data_keys = [key for key in free if not reads_as_expectation(folded[key])]
        parts |= {name: {str(key): str(key) for key in data_keys} for name in self._starred}
        is_flat = len(data_keys) > 1 and not any(_ASKS_OR_ANSWERS.search(folded[k]) for k in free)
        shape = _Shape(
            list(standard.items()),
            sorted(own, key=lambda item: item[1]),
            hints,
            calls,
            documents,
            parts,
            flat_input=data_keys if is_flat and "input" not in self._given else [],
            checks=[key for key in unnamed if reads_as_checks(folded[key])],
            metadata=[key for key in unnamed if folded[key].endswith("metadata")],
        )
        # Rows whose keys all differ must not fill the memory.
        if len(self._shapes) < 1000:
            self._shapes[keys] = shape
        return shape


def _is_part(name: str) -> bool:
    head, _, part = name.partition(".")
    return bool(part) and COLUMNS.get(name_key(head)) in ("input", "expected", "output")


def _parts(given: Paths) -> dict[str, dict[str, str]]:
    """The fields made of several columns, whether listed or written as `input.name`."""
    parts: dict[str, dict[str, str]] = {}
    for name, path in given.items():
        if isinstance(path, list):
            parts[name] = {column: column for column in path}
        elif isinstance(path, dict):
            parts[name] = dict(path)
        elif path and _is_part(name):
            head, _, part = name.partition(".")
            parts.setdefault(COLUMNS[name_key(head)], {})[part] = path
    return parts


def _assembled(row: Fields, name: str, parts: Mapping[str, str]) -> dict[str, Any]:
    whole = {part: lookup(row, path, _ABSENT) for part, path in parts.items()}
    for part, value in whole.items():
        if value is _ABSENT:
            path = parts[part]
            raise UsageError(f"the row has no {path!r} for its {name}; {suggestion(path, row)}")
    return whole


def _without(value: Any, path: str) -> Any:
    """`value` with nothing at `path`. A list goes whole: its items are the parts of one thing."""
    value = structured(value)
    if not isinstance(value, Mapping):
        return None
    head, _, rest = (path, "", "") if path in value else path.partition(".")
    kept = {**value, head: _without(value.get(head), rest) if rest else None}
    return kept if any(item is not None for item in kept.values()) else None
