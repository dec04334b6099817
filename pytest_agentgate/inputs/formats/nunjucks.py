"""promptfoo's templates, which are Nunjucks: nearly Jinja, with JavaScript's way to print."""

import json
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import plain
from pytest_agentgate.common.text import clip

if TYPE_CHECKING:
    from jinja2 import Environment, Template


def js_text(value: Any) -> str:
    """What JavaScript's `String(value)` gives."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(float(value))
    if isinstance(value, list):
        return ",".join(map(js_text, value))
    return "" if value is None else str(value)


def js_json(value: Any, indent: int | None = None) -> str:
    """What `JSON.stringify` gives."""
    separators = (",", ": " if indent else ":")
    return json.dumps(plain(value), ensure_ascii=False, indent=indent, separators=separators)


def render(text: str, variables: Mapping[str, Any]) -> str:
    if not any(mark in text for mark in ("{{", "{%", "{#")):
        return text
    from jinja2 import TemplateError

    try:
        return _template(text).render(variables)
    except (TemplateError, TypeError, ValueError, ArithmeticError, LookupError) as error:
        raise UsageError(
            f"the template {clip(text, 60)!r} cannot be filled: {error}; "
            "give the variable a value under `vars`, or write the text out"
        ) from None


def render_within(value: Any, variables: Mapping[str, Any]) -> Any:
    """`value` with each text in it filled."""
    if isinstance(value, dict):
        return {key: render_within(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [render_within(item, variables) for item in value]
    return render(value, variables) if isinstance(value, str) else value


@lru_cache(maxsize=256)
def _template(text: str) -> "Template":
    return _environment().from_string(text)


@cache
def _environment() -> "Environment":
    from jinja2 import StrictUndefined, Undefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Unset(Undefined):
        """False in a condition. promptfoo prints it as nothing, which would hide a misspelling."""

        __str__ = StrictUndefined.__str__

    class DataOnly(ImmutableSandboxedEnvironment):
        """A dataset is data, so its templates call no function or method."""

        def is_safe_callable(self, obj: Any) -> bool:
            return False

    def printed(value: Any) -> str:
        return js_json(value) if isinstance(value, Mapping) else js_text(value)

    environment = DataOnly(undefined=Unset, finalize=printed, keep_trailing_newline=True)
    environment.filters |= {"dump": js_json, "load": json.loads}
    return environment
