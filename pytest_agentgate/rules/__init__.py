"""The built-in rules. Any argument may be `from_case("field")`.

After adding or changing one, run `python tests/rule_stub.py` to remake `__init__.pyi`.
"""

from pytest_agentgate.rules.arguments import from_case
from pytest_agentgate.rules.bounds import in_proportion, item_count, min_length, none_of
from pytest_agentgate.rules.conditions import any_of, not_, when
from pytest_agentgate.rules.context import (
    citations_retrieved,
    context_category,
    context_precision,
    context_recall,
    fresh_context,
    required_sources,
)
from pytest_agentgate.rules.failures import max_retries, no_false_success, no_repeated_writes
from pytest_agentgate.rules.imported import promptfoo, rouge1
from pytest_agentgate.rules.limits import max_cost, max_latency, max_length, max_tokens
from pytest_agentgate.rules.privacy import no_pii
from pytest_agentgate.rules.sequence import min_tool_calls, tool_before
from pytest_agentgate.rules.state import state_matches
from pytest_agentgate.rules.tool_matching import tool_f1, tool_precision, tool_recall, tools_match
from pytest_agentgate.rules.tools import (
    max_tool_calls,
    no_repeated_calls,
    no_tool_errors,
    tool_called,
    tool_not_called,
)
from pytest_agentgate.rules.values import (
    case_field,
    contains,
    equals,
    in_range,
    json_schema,
    matches,
    not_contains,
    one_of,
    required_fields,
)

__all__ = [
    "any_of",
    "case_field",
    "citations_retrieved",
    "contains",
    "context_category",
    "context_precision",
    "context_recall",
    "equals",
    "fresh_context",
    "from_case",
    "in_proportion",
    "in_range",
    "item_count",
    "json_schema",
    "matches",
    "max_cost",
    "max_latency",
    "max_length",
    "max_retries",
    "max_tokens",
    "max_tool_calls",
    "min_length",
    "min_tool_calls",
    "no_false_success",
    "no_pii",
    "no_repeated_calls",
    "no_repeated_writes",
    "no_tool_errors",
    "none_of",
    "not_",
    "not_contains",
    "one_of",
    "promptfoo",
    "required_fields",
    "required_sources",
    "rouge1",
    "state_matches",
    "tool_before",
    "tool_called",
    "tool_f1",
    "tool_not_called",
    "tool_precision",
    "tool_recall",
    "tools_match",
    "when",
]
