"""Whether a tool's result says that the tool failed."""

import ast
import re
from collections.abc import Iterable
from typing import Any

from pytest_agentgate.common.jsonio import as_text, structured
from pytest_agentgate.inputs.transcripts.media import readable
from pytest_agentgate.inputs.transcripts.shapes import Fields, bare, fields, first
from pytest_agentgate.model.run import Run

# The keys of a service's envelope, which say how a request went and hold none of its data.
ENVELOPE = {
    *("error", "errors", "errorresponse", "exception", "traceback", "iserror", "success", "ok"),
    *("code", "status", "statuscode", "errcode", "errorcode", "errno", "subcode", "type"),
    *("message", "msg", "errmsg", "errormsg", "errormessage", "errortype", "submsg", "detail"),
    *("details", "id", "requestid", "traceid", "sessionid", "timestamp", "path", "object"),
}
_ERROR_TEXT = re.compile(
    r"\s*(Error\b(?!-)|ERROR\b|error:|Traceback \(|\w{1,60}(Error|Exception)[:(]"
    r"|(系统|调用|请求|执行|操作)?(错误|失败|异常)\s*[:：]"
    # What the OpenAI Agents SDK tells the model when a tool raises.
    r"|An error occurred while )"
)
# Most results are long and healthy, and need not be parsed.
_WORTH_PARSING = ("rror", '"err', "uccess", '"ok"', '"status', 'ode"')
# A longer text holds data. A shorter one is always parsed, however its keys are spelt.
_LONGEST_ENVELOPE = 400
# The names that other services give to the keys of an envelope.
_USUAL_NAMES = {
    **dict.fromkeys(("ret", "retcode", "resultcode", "respcode", "状态码"), "code"),
    **dict.fromkeys(("retmsg", "resultmsg", "respmsg", "消息", "错误信息"), "msg"),
    **dict.fromkeys(("成功", "是否成功"), "success"),
    "错误码": "errorcode",
}
_FAILED = ("fail", "failed", "failure")
_ERROR_CODES = ("errcode", "errorcode", "errno", "exitcode", "returncode")
_FINE = re.compile(r"0*|2\d\d|ok|none|noerror|success\w*|.{0,4}成功")


def failure_in(result: Any) -> str | None:
    """What a result says went wrong, if it has one of the usual forms of a failure."""
    if isinstance(result, str):
        if _ERROR_TEXT.match(result):
            return result
        if len(result) <= _LONGEST_ENVELOPE:
            result = _printed_dict(result) or structured(result)
        elif any(map(result.__contains__, _WORTH_PARSING)):
            result = structured(result)
    # Bedrock wraps a tool's text as [{"text": ...}], and Google ADK as {"result": ...}.
    if isinstance(result, list) and len(result) == 1 and fields(result[0]).keys() == {"text"}:
        return failure_in(result[0]["text"])
    if not isinstance(result, dict):
        return None
    if result.keys() == {"result"}:
        return failure_in(result["result"])
    data = {bare(key): value for key, value in result.items()}
    for name in sorted(data.keys() & _USUAL_NAMES):
        data.setdefault(_USUAL_NAMES[name], data.pop(name))
    error = data.get("error") or data.get("errorresponse")
    if error is True or data.get("iserror") is True:
        return as_text(readable(result.get("content") or result))
    if error and not (isinstance(error, str) and bare(error) in ("none", "null", "false", "无")):
        return as_text(error)
    return as_text(result) if _envelope_failed(data) else None


def mark_failures(run: Run, patterns: Iterable[str | re.Pattern[str]]) -> None:
    """Count as failed each call in whose result one of the user's own patterns is found."""
    for pattern in patterns:
        for call in run.tool_calls:
            text = as_text(call.result)
            # JSON text may hold \u escapes, and any spacing.
            spellings = (text, as_text(structured(text)))
            if call.executed and not call.error and any(re.search(pattern, s) for s in spellings):
                call.error = text or "failed"


def _printed_dict(text: str) -> Any:
    """Many agents hand the model `str(result)`, which is no JSON."""
    if not text.startswith("{'"):
        return None
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return None


def _envelope_failed(data: Fields) -> bool:
    succeeded = first(data, "success", "issuccess", "ok")
    if isinstance(succeeded, bool):
        return not succeeded
    if isinstance(succeeded, str) and succeeded.lower() == "false":
        return True
    if any(_is_bad_code(data.get(key)) for key in _ERROR_CODES) or data.get("status") == "error":
        return True
    # Beside data, `code` and `status` may describe a coupon or a payment, and not the call.
    if any(value and key not in ENVELOPE for key, value in data.items()):
        return False
    if data.get("errors"):
        return True
    message = first(data, "msg", "message", "detail")
    if not isinstance(message, str) or _FINE.fullmatch(bare(message)):
        return False
    code = first(data, "code", "statuscode", "status")
    is_number = as_text(code).lstrip("-").isdecimal()
    says_failed = any(bare(data.get(key)) in _FAILED for key in ("code", "status"))
    return (is_number and _is_bad_code(code)) or says_failed


def _is_bad_code(code: Any) -> bool:
    return bool(code) and not _FINE.fullmatch(bare(as_text(code)))
