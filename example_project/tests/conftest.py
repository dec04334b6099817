import pytest
from shop import subsidy_agent, support_agent


@pytest.fixture(scope="session")
def agent():
    return support_agent.answer


@pytest.fixture(scope="session")
def strategist():
    return subsidy_agent.plan
