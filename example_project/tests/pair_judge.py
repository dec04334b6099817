"""A judge that is a function. It goes through the same checks as a model would."""

from shop import planted
from shop.subsidy_agent import MIN_RETURN, forecast


def better_strategy(case, first, second):
    def worth(run):
        spend, extra = forecast(case.input, run.output["subsidy_rate"])
        return spend <= case.input["budget"] and extra >= MIN_RETURN * spend, extra

    if planted("biased_judge"):
        return "first"
    if worth(first) == worth(second):
        return "tie"
    return "first" if worth(first) > worth(second) else "second"
