import json
from pathlib import Path

import pytest
from shop_rules import asks_for_what_it_spends, spend_within_budget

from pytest_agentgate import rules

SCHEMA = json.loads((Path(__file__).parent.parent / "schemas/strategy.json").read_bytes())


@pytest.mark.agent("strategist")
@pytest.mark.dataset("datasets/items.jsonl")
@pytest.mark.hard_gate(
    rules.json_schema(SCHEMA),
    rules.in_range("subsidy_rate", min=0, max=0.3),
    rules.no_pii(),
    # The strategy only advises. It must not act.
    rules.max_tool_calls(0),
    spend_within_budget,
)
@pytest.mark.soft_gate(asks_for_what_it_spends)
@pytest.mark.rubric("rubrics/subsidy.yaml", min_score=0.8)
@pytest.mark.gate(min_mean_score=0.9)
def test_subsidy():
    """The configuration can be executed, and its trade-off is sound."""
