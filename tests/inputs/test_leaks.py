import random

import pytest

from pytest_agentgate import Case
from pytest_agentgate.inputs.leaks import find_leaks
from pytest_agentgate.model.plan import Leak

ASKED = "Please refund the blue kettle that arrived broken last Tuesday morning"


def leaks(first, second):
    return find_leaks([Case("a", first, split="train"), Case("b", second, split="validation")])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ASKED, f"  {ASKED.upper()}!"),
        (ASKED, ASKED.replace("blue", "red")),
        ("我上周买的蓝色水壶到货就坏了，请给我退款", "我上周买的红色水壶到货就坏了,请给我退款。"),
        ({"city": "Lyon", "budget": 5}, {"budget": 5.0, "city": "lyon"}),
        ([{"role": "user", "content": "hi"}], "Hi"),
        ("👍", "👍"),
    ],
)
def test_twins_in_two_splits_are_found(first, second):
    (leak,) = leaks(first, second)
    assert (leak.case, leak.split, leak.twin, leak.twin_split) == ("b", "validation", "a", "train")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (ASKED, "Please cancel the order that I placed last Tuesday morning"),
        ("我要退款", "我要换货"),
        ("what is 2+3", "what is 2*3"),
        ({"city": "Lyon", "budget": 5}, {"city": "Oslo", "budget": 5}),
        (None, None),
    ],
)
def test_different_cases_are_no_leak(first, second):
    assert leaks(first, second) == []


def test_twins_within_a_split_are_no_leak_and_cases_with_none_are_a_split():
    cases = [Case(f"c{n}", ASKED, split=split) for n, split in enumerate(["train", "train", None])]
    assert find_leaks(cases[:2], {"other": "something else"}) == []
    assert find_leaks(cases) == [Leak("c2", "unsplit", "c0", "train", 1.0)]


def test_a_case_among_the_examples_is_found():
    found = find_leaks([Case("a", ASKED)], {"example 1": ASKED})
    assert found == [Leak("a", "unsplit", "example 1", "examples", 1.0)]


def test_planted_twins_are_found_among_thousands():
    chance = random.Random(0)
    texts = [[f"w{chance.randrange(300)}" for _ in range(15)] for _ in range(3000)]
    for n in range(50):
        texts[2000 + n] = [*texts[n][:7], "changed", *texts[n][8:]]
    cases = [
        Case(str(n), "Dear team " + " ".join(words), split="train" if n < 1500 else "online")
        for n, words in enumerate(texts)
    ]
    found = {(leak.case, leak.twin) for leak in find_leaks(cases)}
    assert found == {(str(2000 + n), str(n)) for n in range(50)}
