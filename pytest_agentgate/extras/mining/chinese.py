"""Says a code-scored rule in Chinese, so that a rubric reads in the language of its pairs."""

import re
from typing import Any

from pytest_agentgate.common.jsonio import as_text, dumps
from pytest_agentgate.extras.mining.features import Features

_HAN = re.compile("[\u4e00-\u9fff]")
# Japanese has Chinese characters too.
_KANA = re.compile("[\u3041-\u30fa]")
# Each is filled with the rule's arguments. `subject` is its field, and `bounds` its min and max.
_SENTENCES = {
    "required_fields": "{subject} 不为空",
    "item_count": "{subject} 的项数{bounds}",
    "in_range": "{subject} {bounds}",
    "in_proportion": "{subject} 与 {to} 之比{bounds}",
    "one_of": "{subject} 只取 {values}",
    "none_of": "{subject} 不取 {values}",
    "equals": "{subject} 等于 {value}",
    "contains": "{subject} 包含 {text}",
    "not_contains": "{subject} 不包含 {text}",
    "min_length": "{subject} 至少 {characters} 个字符",
    "max_length": "{subject} 至多 {characters} 个字符",
    "tool_called": "调用 {only}",
    "tool_not_called": "不调用 {only}",
    "min_tool_calls": "{tool} 至少调用 {limit} 次",
    "max_tool_calls": "{tool} 至多调用 {limit} 次",
    "tool_before": "调用 {then} 之前先调用 {first}",
    "max_latency": "耗时不超过 {only} 秒",
    "max_tokens": "token 数不超过 {only}",
    "no_tool_errors": "工具调用没有失败",
    "no_repeated_calls": "不以相同参数重复调用工具",
    "no_pii": "回答不含个人信息",
}


def is_chinese(features: Features) -> bool:
    """Whether most runs have Chinese in their input or their answer."""
    both = zip(features.cases, features.runs, strict=True)
    texts = [as_text(case.input) + as_text(run.output) for case, run in both]
    return 2 * sum(bool(_HAN.search(t)) and not _KANA.search(t) for t in texts) > len(texts)


def in_chinese(rule: Any) -> str:
    """`rule` is one that `coded_candidates` makes, as YAML spells it."""
    if isinstance(rule, str):
        return _SENTENCES[rule]
    ((name, arguments),) = rule.items()
    if name == "when":
        condition = f"当 {arguments['field']} 为 {dumps(arguments['equals'])} 时"
        return f"{condition}，{in_chinese(arguments['then'])}"
    if not isinstance(arguments, dict):
        return _SENTENCES[name].format(only=arguments, limit=arguments, tool="工具")
    words = {key: _value(value) for key, value in arguments.items()}
    words |= {key: arguments[key] for key in ("tool", "first", "then") if key in arguments}
    return _SENTENCES[name].format(subject=_subject(arguments), bounds=_bounds(words), **words)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return str(value["from_case"])
    return "、".join(map(dumps, value)) if isinstance(value, list) else dumps(value)


def _subject(arguments: dict[str, Any]) -> str:
    field: str = arguments.get("field") or "、".join(arguments.get("fields", ())) or "回答"
    return f"{arguments['tool']} 的 {field}" if "tool" in arguments else field


def _bounds(words: dict[str, str]) -> str:
    limits = (("min", "不低于"), ("max", "不超过"))
    return " 且".join(f"{wording} {words[key]}" for key, wording in limits if key in words)
