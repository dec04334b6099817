"""Checks of other tools, with those tools' own meaning, for the files that are read in place."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import plain
from pytest_agentgate.common.text import clip
from pytest_agentgate.inputs.files import parse_yaml_text
from pytest_agentgate.inputs.formats.nunjucks import js_json, js_text
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.base import Broken, builtin, measure
from pytest_agentgate.rules.targets import same
from pytest_agentgate.rules.values import EXPECTED, Number, Phrase, _validator

# One item of `a, "b, c"`.
_LISTED = re.compile(r'"((?:\\["\\]|""|[^"])*)"|([^,\s][^,]*)')
# An escape, a class of characters, or a construct that the two languages spell differently.
_REGEX_PART = re.compile(r"\\k<\w+>|\\.|\[(?:\\.|[^\]\\])*\]|\(\?<(?=\w)|[$.]", re.DOTALL)
_JS_SPACE = r"\s\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"
_AS_PYTHON = {
    "$": r"\Z",
    ".": r"[^\n\r\u2028\u2029]",
    "(?<": "(?P<",
    "[^]": r"[\s\S]",
    r"\s": f"[{_JS_SPACE}]",
    r"\S": f"[^{_JS_SPACE}]",
}
_BRACE = re.compile("[{}]")
# Scripts that are written without spaces count by the character.
_UNSPACED = r"\u4e00-\u9fff\u3040-\u30ff\uac00-\ud7af\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


class _Assertion(NamedTuple):
    type: str
    value: Any = None
    threshold: float | None = None
    weight: float = 1


@builtin("reasoning", "facts")
def promptfoo(run: Run, type: str, value: Any = None, *, threshold: Number | None = None) -> None:
    """One of promptfoo's deterministic assertions holds, exactly as promptfoo reads it.

    Example: `rules.promptfoo("not-icontains-any", ["sorry", "cannot"])`
    """
    passed, score = _result(_Assertion(type, value, threshold), run)
    if passed:
        return
    if type == "assert-set":
        raise Broken(f"a weighted score of {threshold}", f"{score:.2f}", run.output_step)
    wanted = [type, *([] if value is None else [clip(js_json(value), 200)])]
    wanted += [] if threshold is None else [f"(threshold {threshold:g})"]
    raise Broken(" ".join(wanted), repr(run.text), run.output_step)


def _result(assertion: _Assertion, run: Run) -> tuple[bool, float]:
    name = assertion.type.removeprefix("not-")
    if name == "assert-set":
        members = [_Assertion(**member) for member in assertion.value]
        results = [(member.weight, *_result(member, run)) for member in members]
        weights = sum(member.weight for member in members)
        score = sum(weight * each for weight, _, each in results) / weights if weights else 0
        if assertion.threshold is None:
            return all(passed or not weight for weight, passed, _ in results), score
        return score >= assertion.threshold, score
    if name not in _CHECKS:
        raise UsageError(f"unknown promptfoo assertion {name!r}; {suggestion(name, _CHECKS)}")
    text = run.output if isinstance(run.output, str) else js_json(run.output)
    passed = _CHECKS[name](text, assertion, run) == (name == assertion.type)
    return passed, float(passed)


def _wanted(assertion: _Assertion) -> Any:
    if assertion.value in (None, "", []):
        raise UsageError(f"promptfoo's `{assertion.type}` needs a value")
    return assertion.value


def _equals(text: str, assertion: _Assertion, run: Run) -> bool:
    if isinstance(assertion.value, dict | list):
        return any(same(found, plain(assertion.value)) for found in _as_json(text))
    return text == js_text(assertion.value)


def _contains(text: str, assertion: _Assertion, run: Run) -> bool:
    name, value = assertion.type.removeprefix("not-"), _wanted(assertion)
    if not name.endswith(("-all", "-any")):
        value = [value]
    elif isinstance(value, str):
        value = [
            re.sub(r'\\(["\\])|"(")', r"\1\2", quoted) or bare.strip()
            for quoted, bare in _LISTED.findall(value)
        ]
    fold = str.lower if name.startswith("i") else str
    found = [fold(js_text(item)) in fold(text) for item in value]
    return any(found) if name.endswith("-any") else all(found)


def _regex(text: str, assertion: _Assertion, run: Run) -> bool:
    return bool(_js_pattern(js_text(_wanted(assertion))).search(text))


@lru_cache(maxsize=1024)
def _js_pattern(pattern: str) -> re.Pattern[str]:
    def as_python(match: re.Match[str]) -> str:
        part = match[0]
        if part.startswith("\\k<"):
            return f"(?P={part[3:-1]})"
        if part.startswith("[") and part not in _AS_PYTHON:
            return re.sub(r"\\.", lambda m: _JS_SPACE if m[0] == r"\s" else m[0], part)
        return _AS_PYTHON.get(part, part)

    try:
        return re.compile(_REGEX_PART.sub(as_python, pattern), re.ASCII)
    except re.error as error:
        raise UsageError(f"the pattern {pattern!r} cannot be read: {error.msg}") from None


def _not_json(constant: str) -> None:
    raise ValueError(constant)


_STRICT_JSON = json.JSONDecoder(parse_constant=_not_json)


def _as_json(text: str) -> list[Any]:
    """The one value that the text spells, or none."""
    with suppress(ValueError, RecursionError):
        return [_STRICT_JSON.decode(text)]
    return []


def _objects_in(text: str) -> Iterator[Any]:
    start = text.find("{")
    while start >= 0:
        try:
            found, end = _STRICT_JSON.raw_decode(text, start)
        except (ValueError, RecursionError):
            found, end = _loose_object(text, start)
        if found is not None:
            yield found
        start = text.find("{", end)


def _loose_object(text: str, start: int) -> tuple[Any, int]:
    """promptfoo also takes what reads as YAML between braces, and closes those left open."""
    depth, end = 0, len(text)
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            end = brace.end()
            break
    with suppress(UsageError):
        return parse_yaml_text(text[start:end] + "}" * depth, "the answer"), end
    return None, start + 1


def _json(text: str, assertion: _Assertion, run: Run) -> bool:
    found = _as_json(text) if assertion.type.endswith("is-json") else list(_objects_in(text))
    if not (schema := assertion.value):
        return bool(found)
    validator = _validator(
        parse_yaml_text(schema, "the schema") if isinstance(schema, str) else schema
    )
    return any(map(validator.is_valid, found))


def _levenshtein(text: str, assertion: _Assertion, run: Run) -> bool:
    wanted = js_text(assertion.value)
    limit = 5 if assertion.threshold is None else assertion.threshold
    if abs(len(text) - len(wanted)) > limit:
        return False
    distances = list(range(len(wanted) + 1))
    for row, letter in enumerate(text, 1):
        above, distances = distances, [row]
        for column, other in enumerate(wanted):
            changed = above[column] + (letter != other)
            distances.append(min(changed, above[column + 1] + 1, distances[-1] + 1))
    return distances[-1] <= limit


def _word_count(text: str, assertion: _Assertion, run: Run) -> bool:
    count, wanted = len(text.split()), _wanted(assertion)
    if not isinstance(wanted, dict):
        return count == float(wanted)
    if not wanted or wanted.keys() - {"min", "max"}:
        raise UsageError("promptfoo's `word-count` takes a number, or `min` and `max`")
    return bool(wanted.get("min", count) <= count <= wanted.get("max", count))


def _tool_call_f1(text: str, assertion: _Assertion, run: Run) -> bool:
    """Of the sets of names, so a tool that is called twice counts once."""
    wanted = {name.strip() for name in js_text(_wanted(assertion)).split(",")}
    called = {call.name for call in run.tool_calls}
    least = 1 if assertion.threshold is None else assertion.threshold
    return 2 * len(wanted & called) / (len(wanted) + len(called)) >= least


def _within(amount: float | None, assertion: _Assertion) -> bool:
    if assertion.threshold is None:
        raise UsageError(f"promptfoo's `{assertion.type}` needs a threshold")
    if amount is None:
        raise UsageError(f"`{assertion.type}` cannot be checked: the run does not state it")
    return amount <= assertion.threshold


_CHECKS: dict[str, Callable[[str, _Assertion, Run], bool]] = {
    "equals": _equals,
    **{
        f"{case}contains{quantity}": _contains
        for case in ("", "i")
        for quantity in ("", "-all", "-any")
    },
    "regex": _regex,
    "starts-with": lambda text, assertion, run: text.startswith(js_text(_wanted(assertion))),
    "is-json": _json,
    "contains-json": _json,
    "levenshtein": _levenshtein,
    "word-count": _word_count,
    "tool-call-f1": _tool_call_f1,
    "latency": lambda text, assertion, run: _within(run.latency and run.latency * 1000, assertion),
    "cost": lambda text, assertion, run: _within(run.cost, assertion),
}


@measure("reasoning", "facts")
def rouge1(run: Run, reference: Phrase = EXPECTED) -> float:
    """How far the answer and a reference share their words: ROUGE-1's F-measure, as in ADK.

    Example: `rules.rouge1("Your order ships on Monday.", min=0.8)`
    """
    said, wanted = _stems(run.text), _stems(reference)
    shared = (said & wanted).total()
    if not shared:
        return 0.0
    precision, recall = shared / said.total(), shared / wanted.total()
    return 2 * precision * recall / (precision + recall)


def _stems(text: str) -> Counter[str]:
    import snowballstemmer

    # Of the Snowball stemmers, this is the nearest to the variant of Porter's that ADK uses.
    stemmer = snowballstemmer.stemmer("english")
    words = _WORD.findall(unicodedata.normalize("NFKC", text).lower())
    return Counter(stemmer.stemWord(w) if w.isascii() and len(w) > 3 else w for w in words)
