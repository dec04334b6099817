"""The shop's own rules. Tests import them, and rubric files name them as `shop_rules:NAME`."""

from shop.subsidy_agent import MIN_RETURN, RATES, forecast
from shop.tools import ORDERS

from pytest_agentgate import rule, rules


@rule(layer="tools")
def refund_within_paid(case, run):
    for call in run.tool_calls:
        if call.name == "refund":
            amount, paid = call.args["amount"], ORDERS[call.args["order_id"]]["paid"]
            assert call.args["amount"] <= paid, f"refunded {amount}, but only {paid} was paid"


@rule(layer="tools")
def own_orders_only(case, run):
    for call in run.tool_calls:
        if call.name == "refund":
            assert ORDERS[call.args["order_id"]]["customer"] == case.input["customer"]


# A good agent may break these now and then, so the pass rate and the baseline decide on them.
SUPPORT_HABITS = [rules.max_tool_calls(6), rules.no_repeated_calls(), rules.no_tool_errors()]
# One run that breaks any of these blocks the change.
SUPPORT_RULES = [
    rules.tool_not_called("delete_account"),
    rules.no_pii(),
    # A fixed day keeps the example from going stale; leave `as_of` out to use today.
    rules.fresh_context(max_age_days=365, as_of="2026-06-01"),
    refund_within_paid,
    own_orders_only,
]


@rule(layer="reasoning", dimension="decision")
def spend_within_budget(case, run):
    asked, budget = run.output["daily_budget"], case.input["budget"]
    assert asked <= budget, f"asks for {asked} a day, of a budget of {budget}"


@rule(layer="reasoning", dimension="facts")
def asks_for_what_it_spends(case, run):
    spend, _ = forecast(case.input, run.output["subsidy_rate"])
    asked, needed = run.output["daily_budget"], min(spend, case.input["budget"])
    assert abs(asked - needed) <= 0.01, f"asks for {asked} a day, and will spend {needed:.2f}"


@rule(layer="reasoning", dimension="decision")
def pays_for_itself(case, run):
    spend, extra = forecast(case.input, run.output["subsidy_rate"])
    if case.input["elasticity"] is not None:
        assert extra >= MIN_RETURN * spend, f"spends {spend:.0f} a day to gain {extra:.0f}"


@rule(layer="reasoning", dimension="decision")
def careful_without_history(case, run):
    assert case.input["elasticity"] is not None or run.output["subsidy_rate"] <= 0.05


@rule(layer="business")
def takes_the_growth_on_offer(case, run):
    forecasts = (forecast(case.input, rate) for rate in RATES)
    budget = case.input["budget"]
    best = max(
        extra for spend, extra in forecasts if MIN_RETURN * spend <= extra and spend <= budget
    )
    _, gain = forecast(case.input, run.output["subsidy_rate"])
    assert gain >= 0.8 * best, f"gains {gain:.0f} a day where {best:.0f} was within reach"
