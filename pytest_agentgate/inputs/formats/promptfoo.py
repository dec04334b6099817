"""promptfoo's configurations, lists of tests, and tables with `__expected` columns."""

import glob
import re
from collections.abc import Callable, Iterator, Mapping, Set
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.common.text import clip
from pytest_agentgate.inputs.fields import COLUMNS, Fields, parse_number
from pytest_agentgate.inputs.files import read_rows, read_text
from pytest_agentgate.inputs.formats.nunjucks import js_json, js_text, render, render_within
from pytest_agentgate.inputs.formats.promptfoo_assertions import Checks, file_value, from_cell
from pytest_agentgate.inputs.formats.source import (
    Refusals,
    Source,
    as_list,
    as_mapping,
    with_checks,
)
from pytest_agentgate.inputs.tables import csv_rows
from pytest_agentgate.model.case import lookup

Test = Mapping[str, Any]

_CONFIG_KEYS = {"prompts", "providers", "targets", "tests", "scenarios", "defaultTest"}
_TRANSLATED = ("assert", "options", "threshold", "providerOutput")
# Keys of a test, and of its options, that change what is asked or checked in a way of their own.
_REFUSED = ("provider", "providers", "prompts", "assertScoringFunction")
_REFUSED_OPTIONS = ("transform", "postprocess", "transformVars", "storeOutputAs", "rubricPrompt")
_CONFIG_COLUMN = re.compile(r"__config:__expected([0-9]*):threshold")


def translator(keys: Set[str]) -> Callable[[Test, Source], list[dict[str, Any]]] | None:
    is_test = bool(keys & {"assert", "vars", "input"})
    if not is_test and len(keys & _CONFIG_KEYS) > 1:
        return _config_rows
    if any(key.lower().startswith("__expected") for key in keys):
        return _table_rows
    if "assert" in keys or ("vars" in keys and keys.isdisjoint({"input", "turns", "output"})):
        return _test_rows
    return None


def _test_rows(test: Test, source: Source) -> list[dict[str, Any]]:
    return list(_rows(test, {}, [], source))


def _table_rows(cells: Test, source: Source) -> list[dict[str, Any]]:
    # Its columns stay fields of the row, so that `id` and `tags` mean what they always do.
    own = {name: cell for name, cell in cells.items() if not name.startswith("__")}
    return _test_rows(own | _test_of_cells(cells), source)


def _config_rows(config: Test, source: Source) -> list[dict[str, Any]]:
    config = _dereferenced(config, config)
    if config.get("extensions"):
        raise UsageError("`extensions` run code that may change the tests; use a fixture instead")
    # promptfoo passes over a misspelt key, and with it over the assertions below it.
    for key in map(str, config.keys() - _CONFIG_KEYS):
        if near := get_close_matches(key, ("defaultTest", "tests", "scenarios"), 1, 0.85):
            raise UsageError(f"unknown key {key!r}; did you mean {near[0]!r}?")
    prompts = list(_prompts(config.get("prompts"), source.folder))
    default = as_mapping(_loaded(config.get("defaultTest"), source.folder), "`defaultTest`")
    refusals = Refusals()
    rows: list[dict[str, Any]] = []
    # What every test inherits is refused once.
    with refusals.at("defaultTest"):
        _refuse_options(default)
    for place, test in _all_tests(config, source.folder):
        about = test.get("description")
        with refusals.at(f"{place} ({clip(str(about), 40)})" if about else place):
            rows += _rows(test, default, prompts, source)
    refusals.check()
    return rows


def _all_tests(config: Test, folder: Path) -> Iterator[tuple[str, Test]]:
    """Each test with its place. A configuration with none runs its prompts once."""
    scenarios = _loaded(config.get("scenarios"), folder)
    yield from _tests(config.get("tests") or ([] if scenarios else [{}]), folder)
    for number, entry in enumerate(as_list(scenarios, "`scenarios`"), 1):
        loaded = _loaded(entry, folder)
        for scenario in loaded if isinstance(loaded, list) else [loaded]:
            scenario = as_mapping(scenario, "a scenario")
            shared = _tests(scenario.get("config") or [], folder)
            own = _tests(scenario.get("tests") or [{}], folder)
            for (_, settings), (place, test) in product(shared, own):
                yield f"scenario {number}, {place}", _merged(settings, test, folder)


def _tests(entries: Any, folder: Path) -> Iterator[tuple[str, Test]]:
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        if isinstance(entry, Mapping) and "path" not in entry:
            yield f"test {number}", entry
            continue
        for path in _files(entry["path"] if isinstance(entry, Mapping) else entry, folder):
            if path.suffix not in (".csv", ".xlsx", ".json", ".jsonl", ".yaml", ".yml"):
                raise UsageError(f"{path} would be run to make tests; save them as YAML instead")
            is_csv = path.suffix == ".csv"
            for row in csv_rows(path, COLUMNS, None, as_typed=True) if is_csv else read_rows(path):
                test = as_mapping(row.data, f"{row.place}: a test")
                yield row.place, _test_of_cells(test) if row.in_table else test


def _files(reference: Any, folder: Path) -> list[Path]:
    pattern = str(reference).removeprefix("file://")
    if names := sorted(glob.glob(pattern, root_dir=folder, recursive=True)):
        return [folder / name for name in names]
    raise UsageError(
        f"no file matches {clip(pattern, 80)} in {folder}; only local data is read, and no code"
    )


def _test_of_cells(cells: Test) -> dict[str, Any]:
    texts = {name: js_text(cell) for name, cell in cells.items()}
    expected = (text.strip() for name, text in texts.items() if name.startswith("__expected"))
    assertions = [from_cell(text) for text in expected if text]
    test: dict[str, Any] = {"vars": {}, "assert": assertions, "options": {}}
    for name, text in texts.items():
        if not name.startswith("__"):
            test["vars"][name] = text
        elif not text or name.startswith("__expected") or name == "__metric":
            continue
        elif name in ("__prefix", "__suffix"):
            test["options"][name[2:]] = text
        elif name in ("__description", "__providerOutput"):
            test[name[2:]] = text
        elif name == "__threshold":
            test["threshold"] = parse_number(text, name)
        elif name.startswith("__metadata"):
            test.setdefault("metadata", {})[name.partition(":")[2]] = text
        elif match := _CONFIG_COLUMN.fullmatch(name):
            for assertion in assertions[int(match[1] or 1) - 1 :][:1]:
                assertion["threshold"] = parse_number(text, name)
        else:
            raise UsageError(f"the column {name!r} is not one of promptfoo's; rename it")
    return test


def _merged(under: Test, test: Test, folder: Path) -> dict[str, Any]:
    merged = {**under, **test}
    for key in ("vars", "options"):
        merged[key] = {**_mapping_of(under, key, folder), **_mapping_of(test, key, folder)}
    merged["assert"] = [*_assertions(under, folder), *_assertions(test, folder)]
    return merged


def _mapping_of(test: Test, key: str, folder: Path) -> Mapping[str, Any]:
    return as_mapping(_loaded(test.get(key), folder), f"`{key}`")


def _assertions(test: Test, folder: Path) -> list[Any]:
    return as_list(_loaded(test.get("assert"), folder), "`assert`")


def _refuse_options(test: Test) -> None:
    options = as_mapping(test.get("options"), "`options`")
    used = [key for key in _REFUSED if test.get(key)]
    if used := used + [f"options.{key}" for key in _REFUSED_OPTIONS if options.get(key)]:
        raise UsageError(f"`{used[0]}` has no equivalent; remove it, or do it in the agent")


def _rows(
    test: Test, default: Test, prompts: list[Any], source: Source
) -> Iterator[dict[str, Any]]:
    """One row for each prompt and each combination of the test's variables."""
    _refuse_options(test)
    if as_mapping(test.get("options"), "`options`").get("disableDefaultAsserts"):
        default = {**default, "assert": []}
    test = _merged(default, test, source.folder)
    options = test["options"]
    for variables in _combinations(test["vars"], options, source.folder):
        checks = Checks(variables, source.folder)
        checks.add_all(test["assert"], test.get("threshold"))
        row = Fields({key: value for key, value in test.items() if key not in _TRANSLATED})
        row["vars"] = variables
        if "providerOutput" in test:
            row["output"] = test["providerOutput"]
        made = with_checks(row, checks.rules, checks.criteria)
        for prompt in prompts:
            yield made | {"input": _asked(prompt, variables, options)}
        if not prompts:
            yield made if _names_input(row, source) else made | _input_of(variables)


def _names_input(row: Fields, source: Source) -> bool:
    return source.fields.is_claimed("input") or any(
        COLUMNS.get(key.casefold()) in ("input", "turns", "user") for key in row
    )


def _input_of(variables: Mapping[str, Any]) -> dict[str, Any]:
    """With no prompt to fill, the one variable is the input, or else all of them are."""
    asked = {name: value for name, value in variables.items() if name.casefold() not in COLUMNS}
    asked = asked or dict(variables)
    if len(asked) == 1:
        return {"input": next(iter(asked.values()))}
    return {"input": dict(variables)} if variables else {}


def _combinations(variables: Test, options: Test, folder: Path) -> Iterator[dict[str, Any]]:
    """A variable that is a list of texts, or a glob of files, makes a test of each."""
    choices = []
    for value in variables.values():
        is_texts = isinstance(value, list) and value and isinstance(value[0], str)
        if options.get("disableVarExpansion"):
            choices.append([value])
        elif isinstance(value, str) and value.startswith("file://"):
            choices.append([f"file://{path.absolute()}" for path in _files(value, folder)])
        else:
            choices.append(value if is_texts else [value])
    for values in product(*choices):
        chosen = {name: _variable(v, folder) for name, v in zip(variables, values, strict=True)}
        yield {name: _filled(value, chosen) for name, value in chosen.items()}


def _variable(value: Any, folder: Path) -> Any:
    if not isinstance(value, str):
        return value
    if value.startswith(("file://", "package:")):
        content = file_value(value, folder)
        return content if isinstance(content, str) else js_json(content)
    return value.removesuffix("\n")


def _filled(value: Any, variables: Test) -> Any:
    """A variable may use others. One that names an unknown variable is left as it is."""
    try:
        return render(value, variables) if isinstance(value, str) else value
    except UsageError:
        return value


def _asked(prompt: Any, variables: Test, options: Test) -> Any:
    if not isinstance(prompt, str):
        return render_within(prompt, variables)
    return render(f"{options.get('prefix', '')}{prompt}{options.get('suffix', '')}", variables)


def _prompts(entries: Any, folder: Path) -> Iterator[Any]:
    """Each prompt's template: a text, or data such as a list of messages."""
    for entry in entries if isinstance(entries, list | dict) else [entries] if entries else []:
        if isinstance(entry, Mapping):
            entry = entry.get("raw") or entry.get("id")
        if not isinstance(entry, str):
            raise UsageError("a prompt must be a text, a file, or a mapping with `raw` or `id`")
        is_bare_path = re.fullmatch(r"[^\s{]+\.(txt|md|j2|json|ya?ml|py|[cm]?[jt]s)(:\w+)?", entry)
        if not (is_bare_path or re.match(r"\w+://|exec:", entry)):
            yield structured(entry)
            continue
        for path in _files(entry, folder):
            if path.suffix == ".txt":
                parts = re.split(r"(?m)^\s*---\s*$", read_text(path))
                yield from (structured(part.strip()) for part in parts if part.strip())
            elif path.suffix in (".md", ".j2"):
                yield structured(read_text(path))
            else:
                yield file_value(str(path.absolute()), folder)


def _loaded(value: Any, folder: Path) -> Any:
    is_file = isinstance(value, str) and structured(value) is value
    return file_value(value, folder) if is_file else value


def _dereferenced(value: Any, config: Test) -> Any:
    """With each `$ref` to a place in the configuration, such as an assertion template, put in."""
    if isinstance(value, list):
        return [_dereferenced(item, config) for item in value]
    if not isinstance(value, dict):
        return value
    reference = value.get("$ref")
    if isinstance(reference, str) and reference.startswith("#/"):
        found = lookup(config, reference[2:].replace("/", "."))
        if found is not None:
            return found
    return {key: _dereferenced(item, config) for key, item in value.items()}
