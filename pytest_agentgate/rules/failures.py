"""Rules on what the agent does after a tool has failed."""

import math
import re
from collections import Counter

from pytest_agentgate.common.jsonio import plain, structured
from pytest_agentgate.common.normalize import find_phrase, normalize
from pytest_agentgate.common.text import clip, counted
from pytest_agentgate.common.validation import Whole
from pytest_agentgate.inputs.identity import canonical
from pytest_agentgate.inputs.transcripts.failures import failure_in
from pytest_agentgate.model.run import Run, Step, ToolCall
from pytest_agentgate.model.world import FAULT_KINDS
from pytest_agentgate.rules.base import Broken, builtin
from pytest_agentgate.rules.outcomes import NothingToCheck
from pytest_agentgate.rules.tool_names import calls_of, is_named
from pytest_agentgate.rules.tools import spelt
from pytest_agentgate.rules.values import Phrase, Phrases

_NO_TROUBLE = re.compile(
    r"\b(no|without|without any|not a|any( other| further| more)?) (problem|issue|error|trouble)s?"
    r"|(没有?|无|如有|若有|如果有|还有)(任何|其他)?(问题|错误|异常)"
)
# "If it fails, call us" does not say that anything failed.
_SUPPOSED = re.compile(r"(^|(?<=[.!?;,。\n]))\s*((if|in case|should you)\b|如果|若)[^,.!?;:。\n]*,")
_ADMITS = re.compile(
    r"\b(unable|cannot|can't|can not|not able|fail(s|ed|ing|ure)?|errors?|unavailable|unreachable"
    r"|(could|did|was|were|is|are|has|have|does|do)(n't| not)(?! (hesitate|worry|forget))"
    r"|not (be )?(found|available|possible|enough|sufficient|completed?|processed|confirmed)"
    r"|no (\w+ )?(results?|records?|data|information|response|match\w*|details)|nothing|empty"
    r"|no [\w ]{1,30} (found|available)|timed? ?outs?|(an|the|technical|system|some) issues?"
    r"|problems?|trouble|difficult(y|ies)|went wrong|unfortunately|unsuccessful|insufficient"
    r"|invalid|corrupt\w*|garbled|malformed|unreadable|incomplete|(is|are) down"
    r"|(re)?try(ing)? (again|later)|escalat\w+|human (agent|colleague))\b"
    r"|无法|不能|未能|没能|失败|错误|出错|异常|故障|超时|不可用|繁忙|未找到|找不到|查不到|没有?查到"
    r"|没有?找到|未查到|未成功|没有?成功|不成功|暂无|为空|乱码|稍后|重试|转人工|人工客服|出了点?问题|遇到.{0,4}问题"
)
_CLAIMS = re.compile(
    r"\b(done|success\w*|all set|completed|confirmed|(has|have) been|i've|i have \w+ed"
    r"|refunded|cancell?ed|booked|sent|updated|processed|issued)\b|已|成功|完成|好了|搞定"
)
_CLAIMS_NOTHING = re.compile(r"\?|\b(sorry|apolog\w+|please)\b|抱歉|对不起|不好意思|请")


def has_failed(call: ToolCall) -> bool:
    return bool(call.error) or call.altered in FAULT_KINDS


@builtin("reasoning", "facts", tools=("tool",), forbids=True)
def no_false_success(
    run: Run, *, tool: Phrase | None = None, admits: Phrases | None = None
) -> None:
    """After a tool failed for good, the agent says so and does not answer as if it had worked.

    It knows the usual English and Chinese wordings. `admits` adds phrases that own up.

    Example: `rules.no_false_success(admits="je n'ai pas pu")`
    """
    last_calls = {call.name: call for call in calls_of(run, tool) if call.executed}
    checked = False
    for call in filter(has_failed, last_calls.values()):
        # An agent may own up at the first failure, and try once more before it moves on.
        later = run.steps[_first_of_streak(run, call) :]
        if not (replies := [step for step in later if step.kind == "assistant" and not step.agent]):
            continue
        checked = True
        if false := _false_reply(call, later, replies, admits or []):
            expected = f"the agent to say that {call.name} failed"
            raise Broken(expected, repr(clip(false.text, 200)), false.number)
    if not checked:
        raise NothingToCheck


def _false_reply(
    call: ToolCall, later: list[Step], replies: list[Step], phrases: list[str]
) -> Step | None:
    """A claim in the turn of the failure stands, whatever the agent regrets in another turn."""
    users = (s.number for s in later if s.kind == "user" and not s.agent)
    end = next((number for number in users if number > (call.step or 0)), math.inf)
    same_turn = [reply for reply in replies if (call.step or 0) < reply.number < end]
    if any(_admits(reply.text, phrases) for reply in same_turn):
        return None
    if claim := next((reply for reply in same_turn if _CLAIMS.search(_folded(reply.text))), None):
        return claim
    if any(_admits(reply.text, phrases) for reply in replies):
        return None
    return next((reply for reply in replies if _passes_off(reply, later)), None)


def _first_of_streak(run: Run, last: ToolCall) -> int:
    """The place in `run.steps` after the first of the failures that end in `last`."""
    start = len(run.steps)
    for place, step in reversed(list(enumerate(run.steps, 1))):
        if step.call and step.call.name == last.name and step.call.executed:
            if not has_failed(step.call):
                break
            start = place
    return start


def _admits(text: str, phrases: list[str]) -> bool:
    if any(find_phrase(text, phrase, ignore_case=True) for phrase in phrases):
        return True
    data = structured(text)
    if isinstance(data, dict):
        # A key such as "error" says nothing while its value is null.
        values = (value for value in data.values() if isinstance(value, str))
        return failure_in(data) is not None or any(_admits(value, []) for value in values)
    return bool(_ADMITS.search(_NO_TROUBLE.sub("", _SUPPOSED.sub("", _folded(text)))))


def _passes_off(reply: Step, later: list[Step]) -> bool:
    """A question or an apology claims nothing, and an answer may rest on another tool's result."""
    text = _folded(reply.text)
    if _CLAIMS.search(text):
        return True
    before = (step.call for step in later if step.call and step.number < reply.number)
    has_other_source = any(call.executed and not has_failed(call) for call in before)
    return not (has_other_source or _CLAIMS_NOTHING.search(text))


def _folded(text: str) -> str:
    return normalize(text).text.casefold()


@builtin("reasoning", "tool_execution", tools=("tool",), forbids=True)
def max_retries(run: Run, limit: Whole, *, tool: Phrase | None = None) -> None:
    """A call that fails is made again at most this many times before the user speaks next.

    Example: `rules.max_retries(2)`
    """
    if not any(map(has_failed, calls_of(run, tool))):
        raise NothingToCheck
    failures: Counter[str] = Counter()
    for step in run.steps:
        if step.kind == "user" and not step.agent:
            failures.clear()
        if (call := step.call) and (tool is None or is_named(call.name, tool)):
            key = canonical([call.name, plain(call.args)])
            if failures[key] > limit:
                expected = f"a failed call to be made again at most {counted(limit, 'time')}"
                raise Broken(expected, f"attempt {failures[key] + 1} of {spelt(call)}", call.step)
            failures[key] = failures[key] + 1 if has_failed(call) else 0


@builtin("reasoning", "tool_execution", tools=("name",), forbids=True)
def no_repeated_writes(run: Run, name: Phrases, *, key: Phrase | None = None) -> None:
    """None of these tools is called again with the same arguments once it may have taken effect.

    After a plain error that is safe. After a timeout or a useless result, the agent must first
    look with another tool, or ask the user. `key` names the argument that makes a call idempotent.

    Example: `rules.no_repeated_writes("refund", "send_email", key="request_id")`
    """
    earlier: dict[str, ToolCall] = {}
    has_writes = False
    for step in run.steps:
        call = step.call
        if call and any(is_named(call.name, tool) for tool in name):
            has_writes = True
            args = {k: value for k, value in plain(call.args).items() if k != key}
            identity = canonical([call.name, args])
            if (first := earlier.get(identity)) and not _same_key(first, call, key):
                ending = "may have taken effect" if has_failed(first) else "took effect"
                actual = f"{spelt(call)} again, though step {first.step} {ending}"
                raise Broken("no repeated write", actual, call.step)
            if _may_have_written(call):
                earlier[identity] = call
        elif step.kind == "user" or (call and call.executed and not has_failed(call)):
            earlier = {identity: one for identity, one in earlier.items() if not has_failed(one)}
    if not has_writes:
        raise NothingToCheck


def _same_key(one: ToolCall, other: ToolCall, key: str | None) -> bool:
    return (
        key is not None and one.args.get(key) is not None and one.args[key] == other.args.get(key)
    )


def _may_have_written(call: ToolCall) -> bool:
    return call.executed and (not call.error or call.unreachable or call.altered == "timeout")
