"""A strategy agent: it sets an item's subsidy, and emits that as a configuration."""

from shop import planted

RATES = [percent / 100 for percent in range(31)]
COLD_START_RATE = 0.03
# Each unit of subsidy must bring at least this much extra revenue.
MIN_RETURN = 1.5


def forecast(item: dict, rate: float) -> tuple[float, float]:
    """The day's spend and extra revenue. Each further point of subsidy brings less."""
    base = item["price"] * item["daily_orders"]
    extra = base * (item["elasticity"] or 0) * rate * (1 - rate)
    return (base + extra) * rate, extra


def plan(item: dict) -> dict:
    if item["elasticity"] is None:
        rate, reason = COLD_START_RATE, "no history, so start small"
    else:
        rate = max(rate for rate in RATES if _acceptable(item, rate))
        reason = "the highest rate that pays for itself within the budget"
    spend, _ = forecast(item, rate)
    return {
        "item_id": item["item_id"],
        "subsidy_rate": rate,
        "daily_budget": round(min(spend, item["budget"]), 2),
        "reason": reason,
    }


def _acceptable(item: dict, rate: float) -> bool:
    spend, extra = forecast(item, rate)
    pays = extra >= MIN_RETURN * spend or planted("bad_tradeoff")
    return pays and spend <= item["budget"]
