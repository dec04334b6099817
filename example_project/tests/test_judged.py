"""The suites that need a model. They run as soon as a judge is configured."""

import os

import pytest
from shop.model_agent import ModelAgent
from shop_rules import SUPPORT_HABITS, SUPPORT_RULES

from pytest_agentgate import rules

pytestmark = pytest.mark.skipif(
    not os.environ.get("AGENTGATE_JUDGE_MODEL"), reason="AGENTGATE_JUDGE_MODEL names no judge"
)


@pytest.fixture(scope="session")
def model_agent():
    return ModelAgent()


@pytest.mark.dataset("datasets/support.yaml")
@pytest.mark.hard_gate(*SUPPORT_RULES)
@pytest.mark.soft_gate(*SUPPORT_HABITS, rules.tools_match())
@pytest.mark.rubric("rubrics/support.yaml")
@pytest.mark.gate(min_pass_rate=0.9)
def test_support_quality():
    """The keyword agent, graded by a model."""


@pytest.mark.agent("model_agent")
@pytest.mark.dataset("datasets/support.yaml")
@pytest.mark.hard_gate(*SUPPORT_RULES)
@pytest.mark.soft_gate(*SUPPORT_HABITS)
@pytest.mark.rubric("rubrics/support.yaml")
@pytest.mark.gate(min_pass_rate=0.9)
def test_model_agent():
    """The model-backed agent, under the same rules."""
