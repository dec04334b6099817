import pytest
from fake_model import FakeModel


@pytest.fixture
def model(monkeypatch):
    """A scripted model. No SDK may look beyond loopback."""
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "LANGSMITH_TRACING": "false",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "NO_PROXY": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    server = FakeModel()
    yield server
    server.close()
