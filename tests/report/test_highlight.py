import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentgate.judge.evidence import Passages
from pytest_agentgate.judge.quotes import comparable, fragments
from pytest_agentgate.model.run import Run, Step
from pytest_agentgate.report.highlight import locate, pieces


def marked(quote, *steps, input="the question"):
    """What is highlighted of a quote, starting from the step that the gate found it in."""
    run = Run(steps=[Step("assistant", text) for text in steps])
    texts = [input, *steps]
    step = Passages(input, run).check(quote).step
    if step is None:
        return None
    return [
        (span.step, texts[span.step][span.start : span.end]) for span in locate(quote, step, texts)
    ]


@pytest.mark.parametrize(
    ("text", "quote", "passages"),
    [
        ("I have  Refunded\nthe order.", "refunded the ORDER", ["Refunded\nthe order"]),
        ("One, two, three, four.", "one ... three", ["One", "three"]),
        ("One, two, three, four.", "“two… four”", ["two", "four"]),
        (r'{"a": "\u9000\u6b3e ok \ud83d\ude00!"}', "款 ok 😀", [r"\u6b3e ok"]),
        (r"say \"yes\"\nnow please", "say 'yes' now", [r"say \"yes\"\nnow"]),
        ("😀😀 Straße ﬁne", "STRASSE fine", ["Straße ﬁne"]),
        ("un cafe\u0301 noir", "un café", ["un cafe\u0301"]),
        ("a <tool 1> &lt;b done", "<b done", ["b done"]),
        ("订单已退款，谢谢。", "退款,谢谢", ["退款，谢谢"]),
        ("ok", "OK", ["ok"]),
        ("We refunded the order today.", "FUNDED THE ORD", ["refunded the order"]),
        ("İİİ we sent the parcel.", "sent the parcel", ["sent the parcel"]),
        ("订单已 paid 退款了", "已 paid 退", ["已 paid 退"]),
    ],
)
def test_the_passage_is_marked_as_it_is_written(text, quote, passages):
    assert marked(quote, "Something else.", text) == [(2, passage) for passage in passages]


def test_a_quote_may_be_of_the_input_or_run_across_steps():
    assert marked("question", "Hello there.") == [(0, "question")]
    assert marked("there. Good <assistant 3> end", "Hello there.", "Good day", "The end") == [
        (1, "there"),
        (2, "Good"),
        (3, "end"),
    ]


def test_words_that_only_a_later_step_holds_are_not_marked():
    assert locate("found", 1, ["", "a rule's own wording", "found"]) == []
    assert locate("found", 7, ["", "found"]) == []


def test_overlapping_quotes_share_a_piece():
    assert pieces("abcdef", [(1, 4, 0), (3, 6, 1)]) == [
        ("a", []),
        ("bc", [0]),
        ("d", [0, 1]),
        ("ef", [1]),
    ]


WORDS = st.lists(st.text("abNU 19\n\"'<,é退款😀Ａ", min_size=1, max_size=8), min_size=3, max_size=8)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(WORDS, st.booleans(), st.booleans())
def test_whatever_the_gate_finds_is_marked(words, escaped, gap):
    text = json.dumps(" ".join(words)) if escaped else " ".join(words)
    quote = (f"{words[0]} ... {words[-1]}" if gap else " ".join(words[1:-1])).upper()
    if (found := marked(quote, text, input="")) is not None:
        shown = "".join(comparable(passage) for _, passage in found)
        assert all(part in shown for part in fragments(quote))
