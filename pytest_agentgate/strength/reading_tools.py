"""Guesses from a tool's name whether it only reads."""

import re
from collections.abc import Sequence
from functools import lru_cache

from pytest_agentgate.rules.tool_names import is_named

_READING_VERBS = frozenset(
    """
    browse calc calculate calculator check compute count describe fetch find get grep inspect list
    load look lookup query read retrieve search show think verify view
    """.split()  # noqa: SIM905
)


def only_reads(name: str, declared: Sequence[str]) -> bool:
    """`declared` is the setting `read_only_tools`, which replaces the guess."""
    if declared:
        return any(is_named(name, each) for each in declared)
    return _sounds_like_reading(name)


@lru_cache(maxsize=1024)
def _sounds_like_reading(name: str) -> bool:
    """The verb comes first, as in `get_order`, or last, as in `web_search`."""
    own = re.split(r"__|[./]", name)[-1]
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", own)] or [""]
    is_chinese = own.startswith(("查", "获取", "搜索", "检索", "读取", "计算"))
    return is_chinese or words[0] in _READING_VERBS or words[-1] in ("search", "lookup", "query")
