"""The samples of OpenAI's evals framework: an `input`, and the `ideal` answers."""

import re
from collections.abc import Callable, Mapping, Set
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.files import read_document, read_text
from pytest_agentgate.inputs.formats.source import Source, as_mapping, with_checks

_MATCH = "evals.elsuite.basic.match:Match"
_INCLUDES = "evals.elsuite.basic.includes:Includes"


def translator(keys: Set[str]) -> Callable[[Mapping[str, Any], Source], list[Any]] | None:
    return _sample_rows if {"input", "ideal"} <= keys else None


def _sample_rows(sample: Mapping[str, Any], source: Source) -> list[Any]:
    if "eval" not in source.known:
        source.known["eval"] = _registered(source)
    template, options = source.known["eval"]
    ideal = sample["ideal"]
    answers = ideal if isinstance(ideal, list) else [ideal]
    if not answers or any(each in (None, "") for each in answers):
        raise UsageError("`ideal` is empty, so any answer would match; fill it in")
    any_of = "|".join(re.escape(str(each)) for each in answers)
    if template == _MATCH:
        pattern = f"^(?:{any_of})"
    elif template == _INCLUDES:
        pattern = f"(?i){any_of}" if options.get("ignore_case") else any_of
    else:
        raise UsageError(
            f"the eval class {template} has no equivalent; pass fields={{'expected': 'ideal'}}, "
            "and give the suite a rule or a rubric"
        )
    return [with_checks({"expected": ideal, **sample}, [{"matches": {"pattern": pattern}}], [])]


def _registered(source: Source) -> tuple[str, Mapping[str, Any]]:
    """The class and arguments of the eval that uses these samples; `Match` with no registry.

    A registry keeps samples under `data/`, and the evals that name them in `evals/*.yaml`.
    """
    path = source.path.absolute() if source.path else None
    data = next((each for each in path.parents if each.name == "data"), None) if path else None
    if path and data:
        name = path.relative_to(data).as_posix()
        for file in sorted(data.parent.glob("evals/*.yaml")):
            if name not in read_text(file):
                continue
            for entry in as_mapping(read_document(file), str(file)).values():
                options = as_mapping(as_mapping(entry, f"{file}: an eval").get("args"), "`args`")
                if options.get("samples_jsonl") == name:
                    return str(entry.get("class")), options
    return _MATCH, {}
