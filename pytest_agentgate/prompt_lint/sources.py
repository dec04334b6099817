"""Reads a file as prompts and schemas, keeping the line of everything in it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.files import read_document
from pytest_agentgate.inputs.limits import MB, too_large
from pytest_agentgate.inputs.text_files import read_text, reading, table_encoding
from pytest_agentgate.prompt_lint.schemas import Place, is_schema

MAX_PROMPT = 2 * MB
_FENCED = re.compile(r"(?ms)^ *(?:```|~~~)[^\n]*\n(?P<body>.*?)^ *(?:```|~~~)")


@dataclass(slots=True)
class Source:
    file: str
    # The prose, as each line with its number in the file.
    lines: list[tuple[int, str]] = field(default_factory=list)
    # Each with the way to find the line of a place in it.
    schemas: list[tuple[dict[str, Any], Callable[[Place], int]]] = field(default_factory=list)

    @property
    def prose(self) -> str:
        return "\n".join(text for _, text in self.lines)

    def add_prompt(self, lines: list[tuple[int, str]]) -> None:
        """A schema in a fenced block is checked as one, and is no part of the prose."""
        text = "\n".join(line for _, line in lines)
        in_schemas: set[int] = set()
        for block in _FENCED.finditer(text):
            if is_schema(schema := structured(body := block["body"])):
                first = text.count("\n", 0, block.start("body"))
                self._add_schema(schema, _nodes(body, is_json=True), (), lines[first][0])
                in_schemas.update(range(first - 1, first + body.count("\n") + 1))
        self.lines += [line for index, line in enumerate(lines) if index not in in_schemas]

    def add_data(self, data: Any, root: yaml.Node | None) -> None:
        for place, value in _leaves(data, ()):
            if isinstance(value, dict):
                self._add_schema(value, root, place, 1)
                continue
            line, node = _located(root, place)
            # Only a literal block keeps its lines as they are in the file.
            step = getattr(node, "style", None) == "|"
            lines = enumerate(value.split("\n"), 1)
            self.add_prompt([(line + 1 + number * step, text) for number, text in lines])

    def _add_schema(self, schema: Any, root: yaml.Node | None, at: Place, first: int) -> None:
        self.schemas.append((schema, lambda place: first + _located(root, at + place)[0]))


def read_source(path: Path) -> Source:
    with reading(path):
        if path.stat().st_size > MAX_PROMPT:
            raise too_large(path, "the file", MAX_PROMPT, "give the prompt alone")
    source, suffix = Source(path.as_posix()), path.suffix.lower()
    is_data = suffix in (".json", ".yaml", ".yml")
    text = read_text(path, None if is_data else table_encoding(path))
    if "\0" in text:
        raise UsageError(f"{path} is not text; save the prompt as .md or .txt")
    if is_data:
        source.add_data(read_document(path), _nodes(text, is_json=suffix == ".json"))
    else:
        source.add_prompt(list(enumerate(text.split("\n"), 1)))
    if not (source.prose.strip() or source.schemas):
        raise UsageError(f"{path} holds no prompt and no JSON Schema; check the path")
    return source


def _leaves(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    """Each schema, and each text that is more than a name."""
    if is_schema(value) or (isinstance(value, str) and (" " in value or not value.isascii())):
        yield place, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(item, (*place, index))
    elif isinstance(value, dict) and value.get("role") not in ("user", "assistant", "tool"):
        for key, item in value.items():
            yield from _leaves(item, (*place, key))


def _nodes(text: str, *, is_json: bool) -> yaml.Node | None:
    """The JSON parser keeps no lines. YAML's reads JSON too, but for tabs and surrogates."""
    if is_json:
        text = re.sub(r"(?i)\t|\\ud[89a-f]\w\w|[\x7f-\x9f\u2028\u2029]", " ", text)
    try:
        node: yaml.Node | None = yaml.compose(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError:
        return None
    return node


def _located(node: yaml.Node | None, place: Place) -> tuple[int, yaml.Node | None]:
    """The line, from 0, and the node of a place, or of as much of it as is written there."""
    line = 0
    for step in place:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            key = node = node.value[step]
        elif isinstance(node, yaml.MappingNode):
            key, node = next((pair for pair in node.value if pair[0].value == step), (None, None))
        else:
            break
        line = key.start_mark.line if key else line
    return line, node
