"""Which model judges, where, and with what options."""

import os
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field, SecretStr

from pytest_agentgate.common import http, secrets
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.imports import import_object
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.settings import JUDGE_KEY, Settings
from pytest_agentgate.common.validation import Amount, Count, Positive, Spec


class Judge(Spec):
    """A model behind an OpenAI-compatible endpoint.

    Example:
        @pytest.fixture(scope="session")
        def judge():
            return Judge(model="qwen3", base_url="http://localhost:11434/v1")
    """

    model: Annotated[str, Field(min_length=1)]
    base_url: str | None = Field(default=None, repr=False)
    # A function is called for each request, so that it can renew a token that expires.
    api_key: SecretStr | Callable[[], str | Awaitable[str]] | None = None
    temperature: Amount | None = 0.0
    max_tokens: Count | None = None
    timeout: Positive | None = None
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    extra_body: dict[str, Any] = Field(default_factory=dict, repr=False)

    def model_post_init(self, context: Any) -> None:
        secrets.protect(self.key)
        secrets.protect_named(self.headers)
        secrets.protect_named(self.extra_body)

    @cached_property
    def endpoint(self) -> str:
        return (self.base_url or http.default_base_url()).rstrip("/")

    @cached_property
    def key(self) -> str | None:
        if callable(self.api_key):
            return None
        own = self.api_key.get_secret_value() if self.api_key else os.environ.get(JUDGE_KEY)
        return http.chat_key(self.endpoint, own)

    @property
    def has_key(self) -> bool:
        return self.key is not None or callable(self.api_key)

    @cached_property
    def fingerprint(self) -> str:
        """Of all that shapes a verdict. The endpoint is left out: one model has many addresses."""
        temperature = None if self.temperature is None else float(self.temperature)
        return digest(self.model, temperature, self.max_tokens, self.extra_body)


def named_judge(settings: Settings) -> object:
    """The object that the setting `judge` names, or None."""
    return import_object(settings.judge, settings.root) if settings.judge else None


def configured_judge(settings: Settings, recorded_model: str | None = None) -> Judge:
    """The model that the settings describe. A replay falls back on the one it recorded."""
    if isinstance(named := named_judge(settings), Judge):
        return named
    model = settings.judge_model or recorded_model
    if not model and named is not None:
        raise UsageError(
            f"this command needs one model behind an endpoint, which {settings.judge} is not; "
            "set AGENTGATE_JUDGE_MODEL"
        )
    if not model:
        raise UsageError(
            "no judge is configured; set AGENTGATE_JUDGE_MODEL, with OPENAI_BASE_URL and "
            "OPENAI_API_KEY, or override the `judge` fixture"
        )
    options = {
        "model": model,
        "base_url": settings.judge_base_url,
        "temperature": settings.judge_temperature,
        "max_tokens": settings.judge_max_tokens,
        "headers": settings.judge_headers,
        "extra_body": settings.judge_extra_body,
    }
    return Judge.parse(options, "the judge's settings")
