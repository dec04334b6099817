"""Aims that pull against each other, where the prompt does not say which one wins."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pytest_agentgate.prompt_lint.clauses import Clause
from pytest_agentgate.prompt_lint.conflicts import MANNER
from pytest_agentgate.prompt_lint.findings import Finding
from pytest_agentgate.prompt_lint.statements import Statement
from pytest_agentgate.prompt_lint.words import either, terms

_UTMOST = either(
    r"maximi[sz]\w+|as \w+(?: \w+){0,3} as (?:possible|you can)|at (?:all|any) costs?"
    r"|whatever it takes|(?:everything|anything|whatever) (?:possible|you can)|aggressively",
    "最大化|尽量|尽可能|尽快|不惜|最大限度|最大程度|全力|越.{1,2}越好",
)
_RESTRAINT = either(
    r"minimi[sz]\w+|reduce|cut|lower|as (?:low|little|few|small)|to a minimum|down|flat",
    "最小化|降低|减少|压缩|压低|节省|控制",
)
_GROWTH = either(
    "scale|growth|grow|sales|revenue|gmv|volume|orders|conversions?|reach|traffic|sign.?ups"
    "|engagement|retention|satisfaction|satisf(?:y|ied)|happy|market share|bookings|clicks"
    "|impressions|installs|leads",
    "规模|增长|销量|销售额|收入|营收|单量|转化|流量|曝光|留存|满意|成交|拉新|点击",
)
_COST = either(
    r"budgets?|costs?|spend(?:ing)?|expenses?|subsid\w+|discounts?|refunds?|compensation|coupons?",
    "预算|成本|花费|支出|开支|补贴|折扣|优惠|退款|赔偿|赔付",
)
_SPEED = either("fast|quick(?:ly)?|speed|latency|soon", "快|速度|时效")
_CARE = either(
    r"thorough\w*|accura\w+|exhaustive\w*|double.check|verify every\w*",
    "准确|全面|彻底|仔细|逐一核",
)
_BRIEF = either(
    r"brief(?:ly)?|concise(?:ly)?|short|succinct(?:ly)?|terse|brevity", "简洁|简短|精简|简明"
)
_FULL = either(
    r"detail(?:ed|s)?|thorough(?:ly)?|comprehensive(?:ly)?|exhaustive(?:ly)?|in.depth|elaborate",
    "详细|详尽|全面|展开",
)
_ABOUT_LENGTH = MANNER | frozenset(
    terms(
        "possible much explain explanation step full complete great point extremely reasoning "
        "question cover go long most direct"
    )
    + terms("尽可能 解释 说明 步骤 完整 明了 越好 每一 问题 细节 扼要")
)
_TOP = either(
    "(?:top|highest|first|number one|#1|absolute|overriding) priority|above (?:all|everything)"
    "|most important (?:thing|goal|rule|objective)|(?:always )?comes first|paramount",
    "最高优先级|优先级最高|第一优先级?|最重要|首要(?:目标|任务)?|高于一切|第一位",
)
_RANKS = either(
    r"priorit\w+|precedence|overrides?|outranks?|wins?|comes? (?:first|before|second)|prefer"
    r"|more important|matters more|trumps?|even (?:if|at the)|subject to|within|as long as"
    r"|hard (?:limit|constraint|cap)|expense of|without",
    "优先|为准|为先|高于|让位|服从|前提|范围内|预算内|宁可|即使|硬约束|硬性|更重要",
)
_RANKS_ALL = either(
    r"(?:rules?|goals?|these|they|instructions?|objectives?|two|aims?) (?:\w+ )?conflicts?"
    r"|(?:case of|on|a) conflict|order of (?:priority|precedence|importance)|priority order"
    r"|priorities|^priority",
    "冲突时|冲突,|优先级(?:顺序|从高到低|依次|如下|:|$)|按.{0,4}优先级|优先顺序",
)


class _Tension(NamedTuple):
    name: str
    one: re.Pattern[str]
    other: re.Pattern[str]


_GROWTH_COST = _Tension("growth and cost", _GROWTH, _COST)
_SPEED_CARE = _Tension("speed and care", _SPEED, _CARE)
_LENGTH = _Tension("brevity and detail", _BRIEF, _FULL)


def unranked(statements: list[Statement], clauses: list[Clause]) -> Iterator[Finding]:
    """Of one file."""
    standing = [clause for clause in clauses if not clause.conditions]
    yield from _rival_tops([clause for clause in standing if _TOP.search(clause.text)])
    texts = {text for s in statements for text in (s.text, *s.headings)}
    if any(_RANKS_ALL.search(text) for text in texts):
        return
    ranking = [text for text in texts if _RANKS.search(text) or _TOP.search(text)]
    asked = [clause for clause in standing if not clause.forbids]
    utmost = [clause for clause in asked if _UTMOST.search(clause.text)]
    held = [c for c in standing if _RESTRAINT.search(c.text) or (c.forbids and not c.amounts)]
    plain = [clause for clause in asked if _is_about_length(clause)]
    for tension, ones, others in [
        (_GROWTH_COST, utmost, held),
        (_SPEED_CARE, utmost, utmost),
        (_LENGTH, plain, plain),
    ]:
        ones = [clause for clause in ones if tension.one.search(clause.text)]
        others = [c for c in others if tension.other.search(re.sub("at a\\w+ costs?", "", c.text))]
        if not any(_ranks(text, tension) for text in ranking):
            yield from _first_pair(tension, ones, others)


def _ranks(text: str, tension: _Tension) -> bool:
    """ "Within" and the like rank two aims only where the sentence names both."""
    named = bool(tension.one.search(text)) + bool(tension.other.search(text))
    return named == 2 or (named == 1 and not re.search(r"\bwith(in|out)\b|即使|even if", text))


def _is_about_length(clause: Clause) -> bool:
    rest = _FULL.sub(" ", _BRIEF.sub(" ", clause.text))
    return rest != clause.text and _ABOUT_LENGTH.issuperset(terms(rest))


def _first_pair(tension: _Tension, ones: list[Clause], others: list[Clause]) -> Iterator[Finding]:
    for one in ones[:50]:
        for other in others[:50]:
            # "Brief but thorough" is one aim.
            is_one_aim = tension is _LENGTH and one.statement is other.statement
            if not is_one_aim and one.meets(other):
                quotes = tuple(sorted({one.statement.quote, other.statement.quote}))
                message = f"{tension.name} pull against each other; say which wins"
                yield Finding("unranked", message, quotes)
                return


def _rival_tops(tops: list[Clause]) -> Iterator[Finding]:
    aims = [frozenset(terms(_TOP.sub(" ", clause.text))) for clause in tops]
    for aim, clause in zip(aims[1:], tops[1:], strict=True):
        if aim and aims[0] and not aim & aims[0] and clause.meets(tops[0]):
            quotes = (tops[0].statement.quote, clause.statement.quote)
            yield Finding("unranked", "two aims each come first; put them in order", quotes)
