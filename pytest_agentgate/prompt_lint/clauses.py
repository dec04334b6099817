"""Reads a sentence as clauses: what each requires or forbids, and when."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from pytest_agentgate.prompt_lint.quantities import NEGATION, Quantity, quantities
from pytest_agentgate.prompt_lint.statements import Statement
from pytest_agentgate.prompt_lint.words import either, is_chinese, terms

Terms = frozenset[str]

MODAL = either(
    "must|should|shall|always|never|may|can|do not|need to|have to|required|allowed",
    "必须|务必|应该?|需要?|始终|总是|一律|可以|允许|请|要|绝不|不得|不能|禁止|严禁",
)
_BETWEEN = re.compile(
    r";|,? but (?!not\b)|,? and (?=(?:you )?(?:never|always|do not|must|avoid)\b)|,?但是?"
    r"|, (?=never|do not|not\b)|(?:,|同时|并且|而且),?(?=绝不|不得|不要|不能|禁止|严禁|必须|务必)"
)
_OPENING = re.compile(
    r"((?:if|when|whenever|for|in|on|during|unless|once|after|before|while|with|otherwise)\b.*?"
    r"|(?:如果|若|假如|当|对于|针对|除非|否则|遇到).*?|[^,]*(?:时|的话|情况下|前|后))(?:,|\bthen\b|则|就)"
    r"|([^,:]{1,40}):(?!\W*\d|\W*$)"
)
_TRAILING = either(
    "(?:if|when|whenever|unless|except|without|until|before|after|while|other than|provided that"
    "|as long as|that|which|who|otherwise|instead)",
    "除非|除了|否则",
)
_CHINESE_CONDITION = re.compile(r"未经.*|.*?(?:时(?![间效长])|之前|之后|情况下)")
_PREPOSITION = either("for|to|in|on|at|from|with|about|by|during|over|via")
# As in "keep them here, never in the logs", whose verb is in another clause.
_FRAGMENT = re.compile(rf"(?:never|not) (?:{_PREPOSITION.pattern})")
_ABOUT_USERS = re.compile(
    r"(?:the |a )?(?:user|customer)s? (?:can|may|must|should)\b|(?:用户|客户)不?(?:可|能)"
)
# What the user may do is another matter than what the agent may.
BY_USER = "(by the user)"
_EXCEPTION = either(
    "unless|except|exception|however|only|otherwise|instead|by default|normally|usually|generally",
    "除非|除了|例外|除外|否则|默认|通常|一般|仅|只有|才",
)
_OVERRIDING = either("exception|however|otherwise|instead", "例外|否则|但")
_ABSOLUTE = either("never|no circumstances|any circumstances", "绝不|决不|严禁|一律|任何情况|永远")
_REASON = re.compile(
    r",? (?:because|since|so that|even if|even when|no matter)\b.*|,(?:因为|以免|即使).*"
)
_NOT_NEGATIVE = either(
    "(?:do not|never) (?:forget|hesitate|fail) to|not only|whether or not", "不要忘记|别忘了|不得不"
)
_OPTIONAL = either(
    "need not|not need|no need|not have to|not required|optional", "不必|无需|不需要|不用"
)
_LISTED = re.compile(r",? (?:or|and|nor) |, |、|或者?|以及|和")
_ONLY_LEADS = either(
    "following|these|below|things?|actions?|behaviou?rs?|do|ts", "以下|下列|如下|事项|行为|事情|做"
)
# Headings and lead-ins that sort rules by kind, and so do not narrow where a rule applies.
_GENERAL = either(
    r"rule \d+|general|rules?|guidelines?"
    "|instructions?|constraints?|requirements?|polic(?:y|ies)|style|tone"
    "|voice and|format(?:ting)?|output|notes?|role|persona|safety|security|other|additional|misc"
    "|important|principles?|behaviou?rs?|language|length|responses?|answers?|repl(?:y|ies)|goals?"
    "|objectives?|tasks?|limits?|restrictions?|reminders?|final|system|prompt|follow(?:ing)?|these"
    "|below|core|key|basics?|overview|context|communication|conduct|guardrails?|compliance"
    r"|^\d+(?:\.\d+)*",
    "通用|基本|规则|要求|约束|规范|风格|语气|格式|输出|注意|事项|角色|安全|其他|补充|说明|原则|语言|长度"
    "|目标|任务|限制|遵守|遵循|以下|下列|如下|背景|合规|行为|准则|[一二三四五六七八九十]、",
)
# Under such a heading, a rule may well differ from the general one.
_SPECIAL_CASES = frozenset(
    terms(
        "vip premium gold silver platinum enterprise member tier plan trial new returning minor "
        "international email sms voice phone mode channel exception special override emergency"
    )
    + list("员殊例邮短音")
)


@dataclass(frozen=True, slots=True)
class Clause:
    statement: Statement
    # The statement's own, and a label such as "Payment:" that opens it.
    headings: tuple[str, ...]
    # Without its conditions.
    text: str
    forbids: bool
    # What is to be done, less any "for ..." or "to ..." part, which `qualifiers` holds.
    action: Terms
    qualifiers: Terms
    conditions: Terms
    amounts: tuple[Quantity, ...]
    # The amounts in its conditions.
    thresholds: tuple[Quantity, ...]

    @property
    def subject(self) -> Terms:
        return self.action | self.qualifiers

    @property
    def is_absolute(self) -> bool:
        return bool(_ABSOLUTE.search(self.statement.text))

    @property
    def only_describes(self) -> bool:
        return bool(re.search(r"\b(is|are)\b", self.text)) and not MODAL.search(self.text)

    @property
    def is_exception(self) -> bool:
        return bool(_OVERRIDING.search(self.statement.text))

    @property
    def has_exception(self) -> bool:
        return bool(_EXCEPTION.search(self.statement.text))

    def meets(self, other: "Clause") -> bool:
        """Whether both can apply at once. Rules under "Email" and "SMS" cannot."""
        ours, theirs = _topics(self.headings), _topics(other.headings)
        ours, theirs = ours - theirs, theirs - ours
        if self.statement.quote.file != other.statement.quote.file:
            # Two files' titles differ even where they state the same rules.
            ours -= _topics(self.statement.headings[:1])
            theirs -= _topics(other.statement.headings[:1])
        own_topic = self.subject | other.subject
        if ((ours | theirs) - own_topic) & _SPECIAL_CASES:
            return False
        return not (ours and theirs) or ours <= own_topic or theirs <= own_topic


@lru_cache(maxsize=1024)
def _topics(headings: tuple[str, ...]) -> Terms:
    return frozenset(term for heading in headings for term in terms(_GENERAL.sub(" ", heading)))


def clauses(statement: Statement) -> Iterator[Clause]:
    if statement.is_code or statement.text.endswith((":", "?")):
        return
    under_ban, conditions = False, []
    for lead in (*statement.headings[-1:], *statement.lead_ins):
        bans = NEGATION.search(lead) and not terms(_ONLY_LEADS.sub(" ", NEGATION.sub(" ", lead)))
        under_ban |= bool(bans)
        if lead in statement.lead_ins and not bans:
            conditions.append(_GENERAL.sub(" ", lead))
    headings = statement.headings
    for part in _parts(_REASON.sub("", statement.text)):
        while opening := _OPENING.match(part):
            part = part[opening.end() :].strip()
            if opening[2] and set(terms(opening[2])) & set(terms(part)):
                # The label only names the rule's topic.
                headings += (opening[2],)
            else:
                conditions.append(opening[1] or _GENERAL.sub(" ", opening[2]))
        yield from _read(statement, headings, part, " , ".join(conditions), under_ban)


def _parts(text: str) -> Iterator[str]:
    """Chinese joins whole rules with a comma, as it does a condition and its rule."""
    for part in _BETWEEN.split(text):
        start = 0
        for comma in re.finditer(r",(?!\d{3})", part) if is_chinese(part) else ():
            piece = part[start : comma.start()].rpartition(",")[2]
            if MODAL.search(piece) and not _OPENING.match(f"{piece},"):
                yield part[start : comma.start()].strip()
                start = comma.end()
        yield part[start:].strip()


def _read(
    statement: Statement, headings: tuple[str, ...], text: str, condition: str, under_ban: bool
) -> Iterator[Clause]:
    if _OPTIONAL.search(text) or _FRAGMENT.match(text):
        return
    text = _NOT_NEGATIVE.sub(" ", re.sub(r"\b(sure|ensure) that\b", "sure", text))
    if trailing := _TRAILING.search(text):
        text, condition = text[: trailing.start()], f"{condition} , {text[trailing.start() :]}"
    thresholds, condition = quantities(condition)
    # "If he is verified" and "if he is not" are different conditions.
    conditions = frozenset(terms(condition) + ["not"] * bool(NEGATION.search(condition)))
    amounts, rest = quantities(text)
    forbids = bool(NEGATION.search(rest)) or (under_ban and not MODAL.search(rest))
    action, qualifiers = _halves(rest)
    actor = [BY_USER] * bool(_ABOUT_USERS.match(text))
    for wording in [action] if amounts else _alternatives(action):
        yield Clause(
            statement,
            headings,
            text,
            forbids,
            frozenset(terms(NEGATION.sub(" ", wording)) + actor),
            frozenset(terms(qualifiers)),
            conditions,
            tuple(amounts),
            tuple(thresholds),
        )


def _halves(text: str) -> tuple[str, str]:
    """The action, and what narrows it."""
    if is_chinese(text):
        verbs = [match.start() for match in (MODAL.search(text), NEGATION.search(text)) if match]
        narrowing = re.match("对|针对|向|给|在", text) or _CHINESE_CONDITION.match(text)
        start = min(verbs) if verbs and narrowing else 0
        return text[start:], text[:start]
    for preposition in _PREPOSITION.finditer(text):
        if terms(text[: preposition.start()]):
            return text[: preposition.start()], text[preposition.start() :]
    return text, ""


def _alternatives(action: str) -> list[str]:
    """ "Never mention prices or rivals" also says "never mention rivals"."""
    first, *others = _LISTED.split(action)
    if not others or not terms(first):
        return [action]
    if is_chinese(first):
        verb = MODAL.sub("", NEGATION.sub("", first))[:2]
    else:
        verb = next(iter(MODAL.sub("", NEGATION.sub("", first)).split()), "")
    if terms(verb) == terms(NEGATION.sub(" ", first)):
        return [action]
    return [action, first, *(f"{verb} {other}" for other in others)]
