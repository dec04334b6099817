import random

import pytest

from pytest_agentgate.common.normalize import find_phrase, normalize


@pytest.mark.parametrize(
    ("phrase", "said"),
    [
        ("100%正品", "100％正品"),
        ("全网最低价", "全网“最低”价"),
        ("全网最低价", "全网【最低】价"),
        ("100%正品", "１００％正品"),
        ("100%正品", "100 % 正品"),
        ("100%正品", "100%**正品"),
        ("保证24小时到账", "保证 24 小时到账"),
        ("保证 24 小时到账", "保证`24`小时\u200b到账"),
        ("不退，不换", "不退, 不换"),
        ("不退，不换", "不退、不换"),
        ("full refund", "full__\n  refund"),
        ("café ガ", "cafe\u0301 ｶﾞ"),
        ("**Total**", "**Total**"),
        ("全网最低价", "全网[最低](https://shop.example/a)价"),
        ("全网最低价", '全网<span class="red">最低</span>价'),
        ("full refund", "full&nbsp;refund"),
        ("full refund", "full\n> refund"),
    ],
)
def test_a_phrase_is_found_where_it_stands_however_it_is_typeset(phrase, said):
    text = f"ﬁne…  **{said}** ㈱"
    start, end = find_phrase(text, phrase)
    assert text[start:end] == said


@pytest.mark.parametrize(
    ("phrase", "said"),
    [
        ("23", "2*3"),
        ("a b", "a > b"),
        ("保证到账", "无法保证<br>到账时间另行通知"),
        ("1385678", "138****5678"),
        ("userid", "user_id"),
        ("therapist", "the rapist"),
        ("保证到账", "无法保证\n到账时间另行通知"),
        ("不退不换", "不退，不换"),
        ("__init__", "initial"),
        ("```json", "json"),
        ("，", "a,b"),
    ],
)
def test_different_text_stays_different(phrase, said):
    assert find_phrase(said, phrase) is None


def test_whatever_a_text_holds_is_found_and_every_letter_maps_back():
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices("ab1正品 \n*_`~\\%，。ﬁ…１\u200b\u3000", k=20))
        start = rng.randrange(20)
        assert find_phrase(text, text[start : start + rng.randint(1, 6)])
        form = normalize(text)
        for at, letter in enumerate(form.text):
            if letter.isalnum():
                source = text[slice(*form.original_span(at, at + 1))]
                assert len(source) == 1
                assert letter in normalize(source).text
