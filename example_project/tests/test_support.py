import pytest
from shop_rules import SUPPORT_HABITS, SUPPORT_RULES


@pytest.mark.dataset("datasets/support.yaml")
@pytest.mark.hard_gate(*SUPPORT_RULES)
@pytest.mark.soft_gate(*SUPPORT_HABITS)
@pytest.mark.rubric("rubrics/support_code.yaml", min_score=0.8)
@pytest.mark.gate(min_pass_rate=0.95)
def test_support(run):
    assert run.text.endswith(".")
