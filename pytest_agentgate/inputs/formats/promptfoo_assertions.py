"""promptfoo's assertions as a row's rules and criteria."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.text import clip
from pytest_agentgate.inputs.fields import parse_number
from pytest_agentgate.inputs.files import read_document, read_text
from pytest_agentgate.inputs.formats.nunjucks import render
from pytest_agentgate.inputs.formats.source import Refusals, as_list, as_mapping

# What `rules.promptfoo` checks.
ON_THE_ANSWER = (
    *("equals", "contains", "icontains", "contains-all", "contains-any", "icontains-all"),
    *("icontains-any", "regex", "starts-with", "is-json", "contains-json", "levenshtein"),
    *("word-count", "latency", "cost"),
)
_ON_TOOLS = (
    *("tool-call-f1", "trajectory:tool-used", "trajectory:tool-sequence"),
    "trajectory:tool-args-match",
)
# The sentence that the judge is given for each.
_JUDGED = {
    "llm-rubric": "{}",
    "g-eval": "{}",
    "model-graded-closedqa": "{}",
    "factuality": "The answer agrees with the facts of this reference: {}",
    "model-graded-factuality": "The answer agrees with the facts of this reference: {}",
    "trajectory:goal-success": "The agent reached this goal: {}",
}
_CODE = ("javascript", "python", "ruby", "webhook")
_NO_EQUIVALENT = (
    *("agent-rubric", "answer-relevance", "bleu", "classifier", "contains-html", "contains-sql"),
    *("contains-xml", "context-faithfulness", "context-recall", "context-relevance"),
    *("conversation-relevance", "finish-reason", "gleu", "guardrails", "is-html", "is-refusal"),
    *("is-sql", "is-valid-function-call", "is-valid-openai-function-call"),
    *("is-valid-openai-tools-call", "is-xml", "meteor", "moderation", "perplexity"),
    *("perplexity-score", "pi", "rouge-l", "rouge-n", "rouge-s", "search-rubric", "similar"),
    *("similar:cosine", "similar:dot", "similar:euclidean", "skill-used", "trace-error-spans"),
    *("trace-span-count", "trace-span-duration", "trajectory:step-count"),
)
_TYPES = (*ON_THE_ANSWER, *_ON_TOOLS, *_JUDGED, *_CODE, *_NO_EQUIVALENT)
_IN_A_CELL = re.compile(
    rf"(not-)?({'|'.join(sorted(_TYPES, key=len, reverse=True))})"
    r"(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?",
    re.DOTALL,
)
_SHORT_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
# The default of a cell that gives these types no threshold.
_CELL_THRESHOLDS = dict.fromkeys(("cost", "latency", "levenshtein"), 0.75)
# `metric` only labels a score, and the gate's own judge takes the place of `provider`.
_KEYS = {"type", "value", "threshold", "weight", "assert", "metric", "provider", "description"}


def from_cell(text: str) -> dict[str, Any]:
    """The assertion that an `__expected` cell spells. Text with no known prefix is `equals`."""
    prefix, colon, rest = text.partition(":")
    if colon and prefix in _SHORT_NAMES:
        return {"type": _SHORT_NAMES[prefix], "value": rest}
    if not (match := _IN_A_CELL.fullmatch(text)):
        return {"type": "equals", "value": text}
    negation, name, threshold, value = match.groups()
    return {
        "type": (negation or "") + name,
        "value": value and value.strip(),
        "threshold": float(threshold) if threshold else _CELL_THRESHOLDS.get(name),
    }


class Checks:
    """The rules and criteria that stand for one test's assertions."""

    def __init__(self, variables: Mapping[str, Any], folder: Path) -> None:
        self.rules: list[Any] = []
        self.criteria: list[str] = []
        self._variables, self._folder = variables, folder

    def add_all(self, assertions: list[Any], threshold: Any = None) -> None:
        """With a threshold, their weighted mean must reach it; otherwise each must hold."""
        refusals, scored = Refusals(), []
        for number, assertion in enumerate(assertions, 1):
            with refusals.at(f"assertion {number}"):
                assertion = as_mapping(assertion, "an assertion")
                if threshold is not None:
                    scored.append(self._scored(assertion))
                # An assertion of no weight is only reported by promptfoo, and never fails.
                elif assertion.get("weight") != 0:
                    self._add(assertion)
        refusals.check()
        if scored:
            self.rules.append(
                {"promptfoo": {"type": "assert-set", "value": scored, "threshold": threshold}}
            )

    def _add(self, assertion: Mapping[str, Any]) -> None:
        name, negated = _type_of(assertion)
        if name == "assert-set":
            self.add_all(as_list(assertion.get("assert"), "`assert`"), assertion.get("threshold"))
        elif name in _JUDGED:
            self._add_criteria(assertion, name, negated)
        elif name in ("latency", "cost") and not negated:
            limit = parse_number(assertion.get("threshold"), f"the threshold of `{name}`")
            is_time = name == "latency"
            self.rules.append({"max_latency": limit / 1000} if is_time else {"max_cost": limit})
        elif name in _ON_TOOLS:
            value = self._value(assertion.get("value"))
            self.rules.append(_tool_rule(name, negated, value, assertion.get("threshold")))
        else:
            arguments = self._scored(assertion)
            arguments.pop("weight", None)
            self.rules.append({"promptfoo": arguments})

    def _add_criteria(self, assertion: Mapping[str, Any], name: str, negated: bool) -> None:
        if assertion.get("threshold") is not None:
            raise UsageError(
                f"the `threshold` of `{name}` has no equivalent, since a row's criterion is met "
                "or not; remove it, or use a rubric with `min_score`"
            )
        value = self._value(assertion.get("value"))
        for text in value if isinstance(value, list) and value else [value]:
            if not isinstance(text, str) or not text.strip():
                raise UsageError(f"`{name}` needs a text as its value")
            sentence = _JUDGED[name].format(text.strip())
            self.criteria.append(f"This is not true: {sentence}" if negated else sentence)

    def _scored(self, assertion: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of `rules.promptfoo`, with the assertion's weight."""
        name, _ = _type_of(assertion)
        if name == "assert-set":
            members = as_list(assertion.get("assert"), "`assert`")
            value = [self._scored(as_mapping(each, "an assertion")) for each in members]
        elif name in ON_THE_ANSWER:
            value = self._value(assertion.get("value"))
        else:
            raise UsageError(
                f"`{name}` cannot be averaged with others under a `threshold`; "
                "remove the threshold, or use a rubric with weights"
            )
        given = {key: assertion.get(key) for key in ("type", "threshold", "weight")}
        return {key: item for key, item in (given | {"value": value}).items() if item is not None}

    def _value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._value(item) if isinstance(item, str) else item for item in value]
        if not isinstance(value, str):
            return value
        if value.startswith(("file://", "package:")):
            return file_value(value, self._folder)
        return render(value, self._variables)


def file_value(reference: str, folder: Path) -> Any:
    """The data in a `file://` reference. Anything else may be code, which is never run."""
    path = folder / reference.removeprefix("file://")
    if path.suffix in (".json", ".yaml", ".yml"):
        return read_document(path)
    if path.suffix in (".txt", ".md", ".j2"):
        return read_text(path).strip()
    raise UsageError(
        f"{clip(reference, 80)} is not text, JSON or YAML, and code in a dataset is never run; "
        "write the value out"
    )


def _type_of(assertion: Mapping[str, Any]) -> tuple[str, bool]:
    """The type without its `not-`, and whether it had one."""
    written = str(assertion.get("type"))
    name = written.removeprefix("not-")
    if name in _CODE:
        raise UsageError(
            f"`{written}` runs code, which a dataset never does; write it as a @rule of the suite"
        )
    if name in (*_NO_EQUIVALENT, "select-best", "max-score", "human") or "redteam:" in name:
        raise UsageError(
            f"`{written}` has no equivalent; put a rule under `soft_gate` or a sentence under "
            "`criteria` in its place"
        )
    if name not in _TYPES and written != "assert-set":
        raise UsageError(f"unknown assertion type {written!r}; {suggestion(name, _TYPES)}")
    for key in assertion.keys() - _KEYS:
        if assertion[key]:
            raise UsageError(f"the `{key}` of `{written}` has no equivalent; remove it")
    return name, name != written


def _tool_rule(name: str, negated: bool, value: Any, threshold: Any) -> dict[str, Any]:
    options = dict(value) if isinstance(value, Mapping) else {}
    rule: dict[str, Any]
    if name == "tool-call-f1":
        kind, negated = f"not-{name}" if negated else name, False
        rule = {"promptfoo": {"type": kind, "value": value, "threshold": threshold}}
    elif name == "trajectory:tool-used":
        names = options.pop("name", None) if options else value
        rule = {"tool_not_called" if negated else "tool_called": {"name": names}}
        negated = False
    elif name == "trajectory:tool-sequence":
        mode = "exact" if options.pop("mode", None) == "exact" else "ordered"
        steps = options.pop("steps", value)
        rule = {"tools_match": {"expected": as_list(steps, "`steps`"), "mode": mode}}
    else:
        arguments = options.pop("args", None) or options.pop("arguments", None)
        call = {"name": options.pop("name", None), "args": as_mapping(arguments, "`args`")}
        compared = options.pop("mode", "partial")
        rule = {"tools_match": {"expected": [call], "mode": "superset", "args": compared}}
    if options:
        raise UsageError(f"the `{next(iter(options))}` of `{name}` has no equivalent; remove it")
    return {"not": rule} if negated else rule
