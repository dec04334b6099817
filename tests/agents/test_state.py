"""`run.state` is what the agent left behind, read before the clean-up."""

from dataclasses import make_dataclass
from decimal import Decimal

import pytest
from pydantic import BaseModel

from pytest_agentgate import Case, Run, rules

SHOP = """
import sqlite3
def opened(case):
    db = sqlite3.connect(":memory:")
    db.executescript("create table orders (id, status); insert into orders values (1, 'paid')")
    def answer(status):
        db.execute("update orders set status = ?", [status])
        return "Done."
    yield answer, db
    db.close()

async def opened_async(case):
    orders = [{"id": 1, "status": "paid"}]
    async def answer(status):
        orders[0]["status"] = status
        return "Done."
    async def read():
        return {"orders": orders}
    yield answer, read
    orders.clear()

def without(case):
    yield lambda status: "Done."
"""
WANTED = {"orders": [{"id": 1, "status": "refunded"}]}
ROWS = [{"id": s, "input": s, "expected_state": WANTED} for s in ("refunded", "lost")]


def gate(project, opened):
    project.module(f"""{SHOP}
answer = per_case({opened})
@pytest.mark.agent("test_gate:answer")
@pytest.mark.dataset({ROWS})
@pytest.mark.hard_gate(rules.state_matches())
def test_it(run):
    assert run.state["orders"][0]["id"] == 1
""")
    return project.gate()


@pytest.mark.parametrize("opened", ["opened", "opened_async"])
def test_the_state_is_compared_and_the_difference_is_shown(project, opened):
    gated = gate(project, opened)
    assert gated.decisions == {"refunded": "pass", "lost": "fail"}
    assert 'orders.0.status is "lost"; expected "refunded"' in gated.text
    assert gated.cases["refunded"]["trials"][0]["run"]["state"] == WANTED


def test_with_no_state_the_rule_is_unknown(project):
    gated = gate(project, "without")
    assert set(gated.decisions.values()) == {"needs_review"}
    assert "yield answer, state" in gated.text


class Bill(BaseModel):
    total: Decimal


class Shop:
    def __init__(self):
        self.orders, self._lock = {"a"}, object()


@pytest.mark.parametrize(
    ("state", "expected", "options", "difference"),
    [
        ({}, {}, {}, None),
        (Shop(), {"orders": ["a"]}, {}, None),
        ({"a": 1, "b": 2}, {"a": 1}, {}, "b is not expected: 2"),
        ({"a": 1, "b": 2}, {"a": 1}, {"partial": True}, None),
        ({"a": 1}, {"a": 1, "b": None}, {"partial": True}, "b is missing"),
        ({"a": True}, {"a": 1}, {}, "a is true; expected 1"),
        ({"a": [1, 1]}, {"a": [1]}, {"partial": True}, "a.1 is not expected"),
        ({"a": [{"at": 1}]}, {"a": [{"at": 2}]}, {"ignore": "a.*.at"}, None),
        ({"a": {"b": 1}}, '{"b": 1}', {"field": "a"}, None),
        ({"a": 1}, 1, {"field": "b"}, "b is missing"),
        ({7: {2, 10}}, {"7": [2, 10]}, {}, None),
        ({1, 2}, [1, 3], {}, "1 is 2; expected 3"),
        ([Decimal("1.50"), Decimal("1.50"), 0.1 + 0.2], [1.5, "1.50", 0.3], {}, None),
        (make_dataclass("Cart", ["total"])(Decimal(2)), {"total": 2}, {}, None),
        (Bill(total="2.00"), {"total": 2}, {}, None),
        ([Decimal("1.51"), "1", 10**17 + 1], [1.5, 1, 10**17], {}, "3 differences"),
        ([1, 2], [2, 1], {}, "2 differences"),
        ([1, 2, 2], [2, 1, 1], {"ordered": False}, "1 difference: 2 is 2; expected 1"),
        ([{"a": 1, "b": 1}, {"a": 1}], [{"a": 1}, {"b": 1}],
         {"ordered": False, "partial": True}, None),
    ],
)  # fmt: skip
def test_what_counts_as_a_difference(state, expected, options, difference):
    rule, run = rules.state_matches(expected, **options), Run("Done.", state=state)
    if difference is None:
        assert rule(Case("a"), run)
    else:
        with pytest.raises(AssertionError, match=difference):
            rule(Case("a"), run)
