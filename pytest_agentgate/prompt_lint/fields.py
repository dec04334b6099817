"""Output fields, described in words, whose values the prompt leaves open."""

import re
from collections.abc import Iterator
from typing import Literal

from pytest_agentgate.prompt_lint.findings import Finding, Quote
from pytest_agentgate.prompt_lint.statements import Statement
from pytest_agentgate.prompt_lint.words import either

Need = Literal["range", "choices"]
_MOST_FIELDS = 200

_OUTPUT = either(
    r"outputs?|returns?|respond|response|reply|answer (?:with|in|as|format)|emit|produce",
    "输出|返回|回复格式",
)
_STRUCTURED = either("json|yaml|fields?|keys?|schema|object|format", "字段|格式|结构")
_TOOL_RESULT = either(
    r"(?:tool|api|function|it) (?:\w+ )?returns|inputs?|receive", "(?:工具|接口)会?返回|输入"
)
_NUMERIC = either(
    "number|numeric|integer|int|float|decimal|percentage", "数字|数值|整数|小数|浮点|百分比"
)
_TEXTUAL = either("string|str|text|boolean|bool|list|array|object", "字符串|文本|布尔|列表|数组")
_NAMES_AMOUNT = re.compile(
    r"(?:^|_)(?:amount|price|discount|rate|ratio|score|rating|confidence|probability|budget|bid"
    r"|subsidy|percent|percentage|pct|quantity)$|(?:金额|价格|折扣|比例|率|分数|评分|置信度|预算|出价|补贴|数量)$"
)
_NAMES_CHOICE = re.compile(
    r"(?:^|_)(?:action|status|category|decision|verdict|level|priority|severity|intent|sentiment"
    r"|label|type)$|(?:动作|状态|类别|分类|决策|等级|级别|优先级|意图|类型)$"
)
_NAMES_ID = re.compile(r"(?:^|_)(?:id|ids|number|no|code|index|timestamp|year)$|(?:编号|单号)$")
_RANGE = re.compile(
    r"\d\s*%?\s*(?:-|–|~|\.\.|to|and|or|through|,|到|至|和|\|)\s*[-$¥]?\d|[<>≤≥]=?\s*\d"
    r"|\b(?:at most|up to|max|maximum|exceeds?|more than|between|out of \d|capped|below|under)\b"
    r"|不得?能?超过|不得?高于|不得?大于|最多|最高|最大|上限|以内|之间"
)
_CHOICES = re.compile(
    r"\b(?:one of|either|or|enum|from the|listed)\b|\w\W{0,2}[|/]\W{0,2}\w|[\"'`], ?[\"'`]"
    r"|\w, \w+, \w|、|或|之一|枚举|取值|可选值"
)
_NAME = r"[\w.]{1,40}"
_DESCRIBED = re.compile(rf"[|{{ ]*[\"'`]?({_NAME})[\"'`]? ?(?:[:(|]| - | — )(.*)")
_JSON_MEMBER = re.compile(rf"\"({_NAME})\" ?: ?(.*?)(?=, ?\"{_NAME}\" ?:|$)")
_LISTING = re.compile(r"(?:\b(?:fields?|keys?)\b|字段|包含)[: ]*(.+)")
_INLINE = re.compile(r"[\"'`]?([a-z_][a-z0-9_]*)[\"'`]? ?(\([^)]*\))?")


def need_of(name: str, *, numeric: bool, textual: bool) -> Need | None:
    """What a field of this name and type must state. Ids and free text need nothing."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()
    if _NAMES_ID.search(name):
        return None
    if numeric or (not textual and _NAMES_AMOUNT.search(name)):
        return "range"
    return "choices" if _NAMES_CHOICE.search(name) else None


def unbounded(name: str, lacks: str, remedy: str, quote: Quote) -> Finding:
    return Finding("unbounded", f"the output field `{name}` has no {lacks}; {remedy}", (quote,))


def unbounded_fields(statements: list[Statement]) -> Iterator[Finding]:
    """Of one file. A bound counts wherever the file states it."""
    seen: set[str] = set()
    for place, statement in enumerate(statements):
        for name, about in _fields(statement):
            numeric, textual = bool(_NUMERIC.search(about)), bool(_TEXTUAL.search(about))
            need = need_of(name, numeric=numeric and not textual, textual=textual)
            if need is None or name in seen or len(seen) >= _MOST_FIELDS:
                continue
            seen.add(name)
            if _is_bounded(name, about, need, place, statements):
                continue
            if need == "range":
                yield unbounded(
                    name, "range", "state its least and greatest value", statement.quote
                )
            else:
                yield unbounded(name, "list of values", "state those it may take", statement.quote)


def _fields(statement: Statement) -> Iterator[tuple[str, str]]:
    """The name of each output field that the statement introduces, and what it says of it."""
    text = statement.text
    context = " ".join((*statement.headings[-1:], *statement.lead_ins))
    announces = _announces(text)
    if not (announces or _announces(context) or _OUTPUT.fullmatch(context.strip(": "))):
        return
    if members := _JSON_MEMBER.findall(text):
        # A literal value is an example; only a type or a placeholder declares a field.
        for name, about in members:
            if (
                re.match(r"\"?(<|\.\.\.)", about)
                or _NUMERIC.search(about)
                or _TEXTUAL.search(about)
            ):
                yield name, about
    elif announces and (listing := _LISTING.search(text)):
        for name, about in _INLINE.findall(listing[1]):
            yield name, about
    elif described := _DESCRIBED.match(text):
        yield described[1], described[2].replace(" | ", " ; ") if text[0] == "|" else described[2]


def _announces(text: str) -> bool:
    return bool(_OUTPUT.search(text) and _STRUCTURED.search(text) and not _TOOL_RESULT.search(text))


def _is_bounded(name: str, about: str, need: Need, place: int, statements: list[Statement]) -> bool:
    own, bound = statements[place], _RANGE if need == "range" else _CHOICES
    following = statements[place + 1 : place + 4]
    if bound.search(about) or any(own.text in later.lead_ins for later in following):
        return True
    if any(later.quote.line == own.quote.line and bound.search(later.text) for later in following):
        return True
    if not about and bound is _RANGE and bound.search(own.text.partition(name)[2]):
        return True
    mention = re.compile(re.escape(name).replace("_", "[_ ]?").removesuffix("y"))
    return any(
        (mention.search(other.text) and (bound.search(other.text) or other.text.endswith(":")))
        or (need == "choices" and mention.search(" ".join(other.headings[-1:])))
        for other in statements
        if other is not own
    )
