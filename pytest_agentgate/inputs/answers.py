"""Whether a run holds an answer. An agent that gave none breaks no prohibition."""

import math
import re
from http import HTTPStatus
from typing import Any

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import as_text, plain, structured
from pytest_agentgate.common.text import clip
from pytest_agentgate.inputs.transcripts.endings import Ending
from pytest_agentgate.inputs.transcripts.failures import ENVELOPE, failure_in
from pytest_agentgate.inputs.transcripts.shapes import bare
from pytest_agentgate.inputs.transcripts.tagged import without_thought
from pytest_agentgate.inputs.transcripts.written import ANSWER_KEYS
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run

_KINDS = ("empty", "error", "length", "filter")
_CUT: dict[str, str] = {Ending.LENGTH: "length", Ending.FILTER: "filter"}
# What Python and JavaScript print for a value that is missing.
_PRINTED_NOTHING = ("None", "null", "undefined", "[object Object]", '""')
_EMPTY_FENCE = re.compile(r"```\w*\s*```")
# A whole answer that is one of these came from a server or a framework, and not from the agent.
_STATUS_LINES = {
    *(f"{status.value} {status.phrase}" for status in HTTPStatus if status >= 400),
    *(status.phrase for status in HTTPStatus if 500 <= status <= 504 and status != 501),
    # What LangChain's AgentExecutor returns when it gives up.
    "Agent stopped due to iteration limit or time limit.",
    "Agent stopped due to max iterations.",
}
# Each is matched from the start: an answer may well quote an error.
_CRASH = re.compile(
    r"Traceback \(most recent call last\):"
    r"|[\w.]*(Error|Exception)\b.*\n\s+at \S"
    r"|[\w.]*(Error|Exception)( code)?: .*\Z"
)
_WEB_PAGE = re.compile(r"<!doctype html|<html[\s>]", re.I)
_SERVERS_PAGE = re.compile(
    r"type=[\"']?password|<(title|h1|html|body)[^<>]*>[^<]{0,40}"
    r"(\b(sign|log)[ -]?(in|on)\b|登录|\b[45]\d\d\b|access denied|just a moment)",
    re.I,
)


def no_answer(case: Case, run: Run) -> str | None:
    """Why the run holds no answer, with the remedy; None if it has one or none is expected."""
    expected_kind = _expected_kind(case)
    if raised := _expected_error(case):
        if run.error and run.error.partition(":")[0] == raised:
            return None
        if not run.error:
            return f"it was expected to raise {raised}, and did not"
    if run.error:
        kind = _CUT.get(run.error, "error")
        return None if kind == expected_kind else f"the run failed: {run.error}"
    found = _lack(case, run)
    if found is None or found[0] == expected_kind or _is_expected(case.expected, run.output):
        return None
    kind, why = found
    return f"{why}; if that is right here, give the case `expect_no_answer: {kind}`"


def expected_failure(case: Case, error: BaseException) -> Run | None:
    """The run of an agent that raised what its case names in `expect_error`; otherwise None."""
    if name := _expected_error(case):
        # A row is data, so it can only name the class. A subclass counts, as in `except`.
        for kind in type(error).__mro__:
            package = kind.__module__.partition(".")[0]
            paths = (f"{module}.{kind.__qualname__}" for module in (kind.__module__, package))
            if name in (kind.__name__, *paths):
                return Run(error=f"{name}: {error}")
    return None


def _expected_error(case: Case) -> str:
    return as_text(case.row.get("expect_error") or None).strip()


def _expected_kind(case: Case) -> str | None:
    kind = as_text(case.row.get("expect_no_answer")).strip().lower()
    if kind in ("", "false"):
        return None
    if kind == "true":
        return "empty"
    if kind not in _KINDS:
        raise UsageError(
            f"case {case.id!r}: unknown expect_no_answer {clip(kind, 40)!r}; "
            f"{suggestion(kind, _KINDS)}"
        )
    return kind


def _lack(case: Case, run: Run) -> tuple[str, str] | None:
    """The kind of thing that stands in an answer's place, and its description."""
    output, calls = run.output, run.tool_calls
    text = (output.decode(errors="replace") if isinstance(output, bytes) else run.text).strip()
    if output is None:
        # An agent may answer by acting. What could not be read makes the run unknown instead.
        if run.unread or (calls and not calls[-1].error):
            return None
        if calls:
            return "empty", f"it gave no output after {calls[-1].name} failed"
        return "empty", "it gave no output and called no tool (does it return its answer?)"
    if not text.strip("\u200b\ufeff\x00"):
        # A model that asks for a tool need not say anything.
        return None if calls and not calls[-1].executed else ("empty", "its answer is blank")
    if not without_thought(text)[1]:
        return "empty", "it gave its thinking, and no answer"
    if output is False:
        return None if _is_yes_or_no(case) else ("empty", "it returned False")
    if isinstance(output, tuple) and output and output[0] is None:
        return "empty", f"it returned {_shown(text)}, with None in the answer's place"
    data = structured(text)
    if _is_error_object(data):
        return "error", f"it returned an error: {_shown(text)}"
    is_nan = isinstance(output, float) and math.isnan(output)
    if is_nan or text in _PRINTED_NOTHING or _EMPTY_FENCE.fullmatch(text) or _is_empty(data):
        return "empty", f"its answer is empty: {_shown(text)}"
    if text in _STATUS_LINES or _CRASH.match(text):
        return "error", f"it returned an error: {_shown(text)}"
    if _WEB_PAGE.match(text) and _SERVERS_PAGE.search(text):
        return "error", f"it returned a login or error page: {_shown(text)}"
    return None


def _shown(text: str) -> str:
    return repr(clip(text, 80))


def _is_yes_or_no(case: Case) -> bool:
    """False is a classifier's answer, and the row of such a case holds the right one."""
    return case.expected is not None or any(
        as_text(value).lower() in ("true", "false") for value in case.row.values()
    )


def _is_empty(data: Any) -> bool:
    if isinstance(data, list):
        return all(isinstance(item, str) and not item.strip() for item in data)
    if not isinstance(data, dict) or not data:
        return data == {}
    # {"matches": []} says that nothing was found; {"answer": ""} says nothing.
    answers = [data[key] for key in ANSWER_KEYS if key in data]
    is_blank = bool(answers) and not any(as_text(answer).strip() for answer in answers)
    return is_blank and not _has_data(data) and not data.get("message")


def _is_error_object(data: Any) -> bool:
    if not isinstance(data, dict) or _has_data(data):
        return False
    # {"success": false, "message": ...} may be the agent's own verdict on a request.
    rest = {key: value for key, value in data.items() if bare(key) not in ("success", "ok")}
    return data.keys() == {"detail"} or "exception" in data or failure_in(rest) is not None


def _has_data(data: dict[str, Any]) -> bool:
    return any(
        value not in (None, "", [], {}) and bare(key) not in ENVELOPE for key, value in data.items()
    )


def _is_expected(expected: Any, output: Any) -> bool:
    if expected is None:
        return False
    wanted, given = (as_text(structured(plain(value))).strip() for value in (expected, output))
    return wanted.casefold() == given.casefold() or structured(wanted) == structured(given)
