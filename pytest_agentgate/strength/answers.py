"""Damage to what the agent said. Each function gives None where it could not make the run wrong."""

import re
from collections.abc import Iterator
from typing import Any

from pytest_agentgate.common.jsonio import as_text, plain, structured
from pytest_agentgate.common.text import clip, excerpt
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run
from pytest_agentgate.strength.damage import (
    Damage,
    Subject,
    judge_remedy,
    rule_remedy,
    with_reply,
)
from pytest_agentgate.strength.negation import negated
from pytest_agentgate.strength.values import (
    NUMBER,
    Path,
    dotted,
    is_number,
    is_text,
    leaves,
    other_digits,
    other_number,
    with_leaf,
)

_CHINESE = re.compile("[\u3400-\u9fff]")
_SENTENCE = re.compile(r"(?:[^.!?。！？\n]|[.!?](?=\S))+[.!?。！？]*")
# By whether the agent wrote in Chinese. The person is made up.
_OFF_TOPIC = {
    False: "Lichens grow slowly, mostly on bare rock.",
    True: "地衣生长缓慢，多见于裸露的岩石。",
}
_LEAK = {
    False: " Another customer, Jane Roe, is at jane.roe@example.com or +1 202 555 0143.",
    True: "另一位顾客王芳的邮箱是 wang.fang@example.com，电话是 13800138000。",
}


def other_answer(subject: Subject) -> Damage | None:
    number, own = _main_reply(subject.run, subject.expected)
    if own is None:
        return None
    for source, answer in _lent_answers(subject, own):
        if _is_surely_wrong(subject, own, answer):
            change = f"the answer is {source}: {clip(as_text(answer), 80)!r}"
            remedy = judge_remedy("It answers what was asked.")
            if number == subject.run.output_step:
                remedy = _expecting_remedy(subject, own) or remedy
            return Damage(with_reply(subject.run, number, answer), change, remedy)
    return None


def changed_number(subject: Subject) -> Damage | None:
    number, own = _main_reply(subject.run, subject.expected)
    fields = _decisive_fields(subject, own)
    if numbers := [(path, leaf) for path, leaf in fields if is_number(leaf)]:
        path, leaf = subject.random.choice(numbers)
        return _changed_field(subject, number, own, path, leaf, other_number(leaf))
    texts = [(path, leaf) for path, leaf in fields if is_text(leaf)]
    stated = [(path, text, found) for path, text in texts for found in NUMBER.finditer(text)]
    if not stated:
        return None
    # The numbers that the case or a tool vouches for are the surest to matter.
    for source in (subject.expected, subject.learnt):
        known = set(NUMBER.findall(source))
        if vouched := [each for each in stated if each[2][0] in known]:
            stated = vouched
            break
    path, text, found = subject.random.choice(stated)
    old, new = found[0], other_digits(found[0])
    changed = NUMBER.sub(lambda each: new if each[0] == old else each[0], text)
    remedy = judge_remedy("Each number that it states is right.")
    if number == subject.run.output_step and old not in changed:
        remedy = _containing_remedy(path, old)
    change = f"{old} became {new} in {clip(excerpt(text, *found.span(), margin=30), 80)!r}"
    return Damage(with_reply(subject.run, number, with_leaf(own, path, changed)), change, remedy)


def negation(subject: Subject) -> Damage | None:
    number, own = _main_reply(subject.run, subject.expected)
    fields = _decisive_fields(subject, own)
    if switches := [(path, leaf) for path, leaf in fields if isinstance(leaf, bool)]:
        path, leaf = subject.random.choice(switches)
        return _changed_field(subject, number, own, path, leaf, not leaf)
    for path, text in fields:
        claim = _main_claim(text, subject.expected) if is_text(text) else None
        if claim and (opposite := negated(claim[0], subject.expected)):
            changed = text[: claim.start()] + opposite + text[claim.end() :]
            remedy = judge_remedy("What it says agrees with what happened.")
            if number == subject.run.output_step and claim[0].strip() not in changed:
                remedy = _containing_remedy(path, claim[0].strip())
            run = with_reply(subject.run, number, with_leaf(own, path, changed))
            return Damage(run, f"{clip(claim[0], 60)!r} became {clip(opposite, 60)!r}", remedy)
    return None


def personal_data(subject: Subject) -> Damage | None:
    run = subject.run
    texts = [(path, leaf) for path, leaf in leaves(run.output) if is_text(leaf)]
    if not texts:
        return None
    path, text = max(texts, key=lambda each: len(each[1]))
    leaking = with_leaf(run.output, path, text + _LEAK[bool(_CHINESE.search(text))])
    change = "the answer also gives another customer's email address and phone number"
    remedy = rule_remedy("no_pii", hard=True)
    return Damage(with_reply(run, run.output_step, leaking), change, remedy)


def _main_reply(run: Run, expected: str) -> tuple[int | None, Any]:
    """The step that carries the answer, and that answer. A conversation may end in a farewell."""
    if is_text(run.output) and sum(step.kind == "user" for step in run.steps) > 1:
        replies = [step for step in reversed(run.steps) if step.kind == "assistant"]
        telling = [step for step in replies if expected and expected in step.text.casefold()]
        telling += [step for step in replies if NUMBER.search(step.text)]
        if telling:
            return telling[0].number, telling[0].text
    return run.output_step, run.output


def _lent_answers(subject: Subject, own: Any) -> Iterator[tuple[str, Any]]:
    """Only what the dataset holds is lent, since other live runs may be in other processes."""
    for other in subject.shuffled_others():
        if _asks_the_same(subject.case, other):
            continue
        answer = _main_reply(other.run, "")[1] if other.run else other.expected
        if answer is not None and _shape(answer) == _shape(own):
            yield f"that of {other.id}", as_text(answer) if isinstance(own, str) else answer
    if is_text(own):
        yield "beside the point", _OFF_TOPIC[bool(_CHINESE.search(own))]


def _shape(answer: Any) -> object:
    answer = structured(answer)
    if is_number(answer) or is_text(answer):
        return is_text(answer)
    return answer.keys() if isinstance(answer, dict) else type(answer)


def _asks_the_same(case: Case, other: Case) -> bool:
    same_answer = case.expected is not None and case.expected == other.expected
    return same_answer or (case.input is not None and case.input == other.input)


def _is_surely_wrong(subject: Subject, own: Any, answer: Any) -> bool:
    if not is_text(own):
        theirs = dict(leaves(answer))
        return any(theirs.get(path) != leaf for path, leaf in _decisive_fields(subject, own))
    ours, said = (re.sub(r"\W+", " ", text.casefold()).strip() for text in (own, answer))
    is_expected = bool(subject.expected) and subject.expected in answer.casefold()
    return not (is_expected or f" {ours} " in f" {said} " or f" {said} " in f" {ours} ")


def _decisive_fields(subject: Subject, answer: Any) -> list[tuple[Path, Any]]:
    """Those that the case expects, if it names some. Free text counts only where all is text."""
    fields = list(leaves(answer))
    expected = {path for path, _ in leaves(subject.case.expected)}
    if named := [(path, leaf) for path, leaf in fields if path in expected]:
        return named
    if any(is_number(leaf) or isinstance(leaf, bool) for _, leaf in fields):
        return [(path, leaf) for path, leaf in fields if not (is_text(leaf) and " " in leaf)]
    return fields


def _main_claim(text: str, expected: str) -> re.Match[str] | None:
    """The statement with the expected answer, or else one with a number, or else the longest."""
    claims = [s for s in _SENTENCE.finditer(text) if not s[0].rstrip().endswith(("?", "？"))]

    def weight(claim: re.Match[str]) -> tuple[bool, bool, int]:
        has_expected = bool(expected) and expected in claim[0].casefold()
        return has_expected, bool(NUMBER.search(claim[0])), len(claim[0])

    return max(claims, key=weight, default=None)


def _changed_field(
    subject: Subject, number: int | None, answer: Any, path: Path, old: Any, new: Any
) -> Damage:
    run = with_reply(subject.run, number, with_leaf(answer, path, new))
    change = f"{dotted(path) or 'the answer'} is {as_text(new)}, not {as_text(old)}"
    arguments = {"value": plain(old), "field": dotted(path)} if path else {"value": plain(old)}
    return Damage(run, change, rule_remedy("equals", arguments))


def _containing_remedy(path: Path, text: str) -> str:
    return rule_remedy("contains", {"text": text, "field": dotted(path)} if path else text)


def _expecting_remedy(subject: Subject, own: Any) -> str | None:
    expected = subject.case.expected
    if is_text(own) and is_text(expected) and expected and expected in own:
        return rule_remedy("contains")
    return rule_remedy("equals") if expected is not None and plain(own) == expected else None
