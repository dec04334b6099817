"""Reads the user's own rules, which go on trial beside the others."""

import re
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.extras.mining.candidates import Candidate
from pytest_agentgate.inputs.files import read_document, read_text
from pytest_agentgate.model.rubric import Criterion, Rubric
from pytest_agentgate.rules.parsing import BUILT_IN, parse_rule

_BULLET = re.compile(r"^\s*(?:[-*•]\s+|\d+(?:[.)]\s+|、))")


def read_own_rules(path: Path) -> list[Candidate]:
    """A rubric, a YAML or JSON list of sentences and built-in rules, or a sentence on each line."""
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        document = read_document(path)
    else:
        lines = (_BULLET.sub("", line).strip() for line in read_text(path).splitlines())
        document = [line for line in lines if line and not line.startswith("#")]
    if isinstance(document, dict):
        criteria = Rubric.parse(document, str(path)).criteria
    elif isinstance(document, list) and document:
        criteria = [Criterion.parse(_criterion(item), str(path)) for item in document]
    else:
        raise UsageError(f"{path} holds no rules; give a rubric, a list, or a rule on each line")
    return [_candidate(criterion, path) for criterion in criteria]


def _criterion(item: Any) -> dict[str, Any]:
    if isinstance(item, dict) and item.keys() & {"description", "rule"}:
        return {"id": "own", **item}
    is_sentence = isinstance(item, str) and item not in BUILT_IN
    return {"id": "own", "description" if is_sentence else "rule": item}


def _candidate(criterion: Criterion, path: Path) -> Candidate:
    text = " ".join(criterion.description.split())
    if criterion.rule is None:
        return Candidate(text or criterion.bands[criterion.top], "user", layer=criterion.layer)
    try:
        # The mined rubric is written elsewhere, so the rule must not lean on this file's folder.
        rule = parse_rule(criterion.rule, Path(), {})
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    if not rule.builtin:
        raise UsageError(f"{path}: {rule.name} is Python code; mining takes built-in rules only")
    return Candidate(text or rule.name, "user", criterion.rule, criterion.layer, handicap=-1)
