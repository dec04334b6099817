"""Rules that cannot both be followed, within one file or between two."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice

from pytest_agentgate.prompt_lint.clauses import BY_USER, MODAL, Clause, Terms
from pytest_agentgate.prompt_lint.findings import Finding, disagreement
from pytest_agentgate.prompt_lint.words import either, is_chinese, terms

# How many like-worded rules each rule is compared with, which keeps the work linear.
_MOST_RIVALS = 50
# Verbs that carry an amount and say nothing of what it is an amount of.
_CARRIERS = frozenset(
    terms(
        "approve accept process go stay set make amount total single value long length exactly "
        "size take cost possible maximum eligible available same"
    )
    + terms("批准 金额 单笔 额度 为 可 能 字数 长度 篇幅 支持 只")
    + [BY_USER]
)
_OUTPUT = either(
    "respond|repl(?:y|ies)|answers?|responses?|output|write|return|speak|communicate|use|format"
    "|be|tone",
    "回答|回复|答复|作答|输出|返回|用|语气|保持",
)
# A reply can take only one value of each.
_CHOICES = {
    "language": {
        "English": either("english", "英[文语]"),
        "Chinese": either("chinese|mandarin", "(?:简体)?中文|汉语"),
        "French": either("french", "法[文语]"),
        "German": either("german", "德[文语]"),
        "Spanish": either("spanish", "西班牙[文语]"),
        "Japanese": either("japanese", "日[文语]"),
        "the user's": either(
            r"(?:user|customer)'s (?:own )?language|same language"
            r"|language (?:of )?the \w+(?: \w+)?",
            "(?:用户|客户)(?:提问)?(?:所?使?用)?的语言|相同的语言",
        ),
    },
    "format": {
        "JSON": either("json"),
        "XML": either("xml"),
        "YAML": either("yaml"),
        "CSV": either("csv"),
        "HTML": either("html"),
        "Markdown": either("markdown"),
        "plain text": either("plain (?:text|prose)", "纯文本"),
    },
    "tone": {
        "formal": either("formal(?:ly)?", "(?<!非)正式|严肃|书面"),
        "casual": either(
            "casual(?:ly)?|informal(?:ly)?|playful|chatty", "随意|口语化?|俏皮|非正式"
        ),
    },
}
MANNER = frozenset(
    terms(
        "return speak communicate talk valid single object document language tone style voice "
        "manner way friendly polite professional clear warm relaxed strict raw entire whole final "
        "table nothing else very fun light"
    )
    + terms(
        "返回 合法 对象 语言 语气 风格 友好 礼貌 专业 轻松 活泼 只 仅 能 统一 表格 交流 结果 最终"
    )
)


def conflicts(clauses: list[Clause]) -> Iterator[Finding]:
    yield from _opposites([clause for clause in clauses if not clause.amounts])
    yield from _amounts([clause for clause in clauses if clause.amounts or clause.thresholds])
    yield from _choices([clause for clause in clauses if not clause.forbids])
    if len({clause.statement.quote.file for clause in clauses}) > 1:
        yield from _reworded(clauses)


def _grouped(
    clauses: Iterable[Clause], key: Callable[[Clause], Hashable]
) -> dict[Hashable, list[Clause]]:
    groups = defaultdict(list)
    for clause in clauses:
        groups[key(clause)].append(clause)
    return groups


def _rivals(clause: Clause, others: Iterable[Clause]) -> Iterator[Clause]:
    return (other for other in islice(others, _MOST_RIVALS) if clause.meets(other))


def _file(clause: Clause) -> str:
    return clause.statement.quote.file


def _opposites(clauses: list[Clause]) -> Iterator[Finding]:
    bans = [clause for clause in clauses if clause.forbids and clause.subject]
    same = _grouped(bans, lambda ban: (ban.subject, ban.conditions, ban.thresholds))
    outright = [b for b in bans if not (b.conditions or b.thresholds or b.has_exception)]
    general = _grouped(outright, lambda ban: ban.subject)
    for rule in (clause for clause in clauses if not clause.forbids):
        found = same.get((rule.subject, rule.conditions, rule.thresholds), [])
        if not (found or rule.is_exception or rule.only_describes):
            # A plain "do not" leaves room for a special case, and "never" does not.
            found = (general.get(rule.subject) or general.get(rule.action, []))[:_MOST_RIVALS]
            found = [ban for ban in found if ban.is_absolute or not rule.conditions]
        for ban in _rivals(rule, found):
            if ban.statement is not rule.statement and (
                rule.has_exception or not ban.has_exception
            ):
                about = "one rule forbids what the other asks for or allows"
                yield disagreement(about, rule.statement.quote, ban.statement.quote)
                break


def _amounts(clauses: list[Clause]) -> Iterator[Finding]:
    def key(clause: Clause) -> Hashable:
        units = tuple(amount.unit for amount in clause.amounts + clause.thresholds)
        return (clause.subject | clause.conditions) - _CARRIERS, units

    for group in _grouped(clauses, key).values():
        stated = {(_file(clause), clause.amounts, clause.thresholds) for clause in group}
        for place, clause in enumerate(group):
            for other in _rivals(clause, group[max(0, place - _MOST_RIVALS) : place]):
                # Two files that both list the same tiers agree.
                if _file(clause) != _file(other) and any(
                    (_file(one), two.amounts, two.thresholds) in stated
                    for one, two in [(clause, other), (other, clause)]
                ):
                    continue
                if about := _clash(clause, other):
                    yield disagreement(about, other.statement.quote, clause.statement.quote)
                    break


def _clash(one: Clause, other: Clause) -> str | None:
    if one.statement is other.statement:
        return None
    pairs = zip(one.amounts + one.thresholds, other.amounts + other.thresholds, strict=True)
    differing = [
        sorted(pair, key=lambda q: q.value) for pair in pairs if pair[0].value != pair[1].value
    ]
    # Where several numbers differ in one file, the rules are tiers.
    if not differing or (len(differing) > 1 and _file(one) == _file(other)):
        return None
    lower, higher = differing[0]
    if lower.bound == higher.bound:
        is_about_something = one.subject or lower.bound != "exact" or MODAL.search(one.text)
        return "the same rule has two different numbers" if is_about_something else None
    impossible = lower.bound != "least" and higher.bound != "most"
    if impossible and one.thresholds == other.thresholds:
        return "no amount meets both limits"
    return None


def _choices(clauses: list[Clause]) -> Iterator[Finding]:
    for name, values in _CHOICES.items():
        seen: dict[tuple[Terms, Terms], list[tuple[str, Clause]]] = defaultdict(list)
        for clause in (clause for clause in clauses if _OUTPUT.search(clause.text)):
            named = [value for value, pattern in values.items() if pattern.search(clause.text)]
            if len(named) != 1 or re.search("default|默认", clause.statement.text):
                continue
            # "JSON with the keys ..." is still JSON.
            text = re.sub(r" (with|containing|matching|like) .*|,包含.*", "", clause.text)
            earlier = seen[
                frozenset(terms(values[named[0]].sub(" ", text))) - MANNER, clause.conditions
            ]
            for value, other in earlier[:_MOST_RIVALS]:
                # Two agents may well answer in two formats.
                if value != named[0] and _file(other) == _file(clause) and clause.meets(other):
                    about = f"the reply's {name} is both {value} and {named[0]}"
                    yield disagreement(about, other.statement.quote, clause.statement.quote)
                    break
            earlier.append((named[0], clause))


def _reworded(clauses: list[Clause]) -> Iterator[Finding]:
    """A long rule that two files state alike, but for one word."""
    by_frame: dict[Hashable, list[Clause]] = defaultdict(list)
    statements = {clause.statement.quote: clause for clause in clauses}
    wordings = {quote: tuple(terms(clause.statement.text)) for quote, clause in statements.items()}
    stated = {(quote.file, words) for quote, words in wordings.items()}
    for quote, clause in statements.items():
        words, text = wordings[quote], clause.statement.text
        width = 2 if is_chinese(text) else 1
        if not (MODAL.search(text) or clause.conditions) or not 5 <= len(words) / width <= 40:
            continue
        # The first words name whom the rule is for, and a rule for someone else is another rule.
        for gap in range(len(words) // 2, len(words) - width + 1):
            earlier = by_frame[words[:gap], words[gap + width :], clause.conditions]
            for other in _rivals(clause, earlier):
                theirs = other.statement.quote
                if not {(theirs.file, words), (quote.file, wordings[theirs])} & stated:
                    yield disagreement("the same rule differs in one word", theirs, quote)
                    break
            earlier.append(clause)
