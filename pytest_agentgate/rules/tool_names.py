"""Which calls a tool's name in a rule stands for."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from pytest_agentgate.model.run import Run, ToolCall

# MCP clients put the server's name first: `mcp__shop__refund`, `shop.refund`, `shop/refund`.
_PREFIX = re.compile(r".+(?:__|[./:])(?=.)")
_SHORTEST_FOR_A_TYPO = 5


def is_pattern(name: str) -> bool:
    return "*" in name


@lru_cache(maxsize=4096)
def is_named(actual: str, wanted: str) -> bool:
    """A name that has no server's prefix stands for that tool on any server."""
    if is_pattern(wanted):
        return fnmatchcase(actual, wanted) or fnmatchcase(_bare(actual), wanted)
    return wanted in (actual, _bare(actual)) or actual == _bare(wanted)


def calls_of(run: Run, tool: str | None) -> list[ToolCall]:
    """The calls of one tool, or all calls."""
    return [call for call in run.tool_calls if tool is None or is_named(call.name, tool)]


def probably_meant(name: str, known: Iterable[str]) -> str | None:
    """The known tool of which `name` looks like a misspelling, unless it names one itself."""
    known = sorted(known)
    if any(is_named(tool, name) for tool in known):
        return None
    return next((tool for tool in known if _is_misspelling(name, tool)), None)


def _bare(name: str) -> str:
    prefix = _PREFIX.match(name)
    return name[prefix.end() :] if prefix else name


@lru_cache(maxsize=4096)
def _is_misspelling(name: str, tool: str) -> bool:
    if is_pattern(name):
        return is_named(tool.casefold(), name.casefold())
    one, other = _letters(_bare(name)), _letters(_bare(tool))
    if one == other:
        # The same tool on another server is another tool.
        return _bare(name) != _bare(tool)
    return min(len(one), len(other)) >= _SHORTEST_FOR_A_TYPO and _one_slip_apart(name, tool)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def _one_slip_apart(name: str, tool: str) -> bool:
    """One Latin letter is added, dropped or changed, or two are swapped.

    Tools that are really different often differ in a digit, in one Chinese character or in
    the first letter of a word (`get_user`, `set_user`), so none of those is a slip.
    """
    one, other = _bare(name).casefold(), _bare(tool).casefold()
    start = next(
        (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b),
        min(len(one), len(other)),
    )
    starts_word = start == 0 or not one[start - 1].isalpha()
    one, other = one[start:], other[start:]
    while one and other and one[-1] == other[-1]:
        one, other = one[:-1], other[:-1]
    if starts_word or not re.fullmatch("[a-z]+", one + other):
        return False
    return max(len(one), len(other)) == 1 or (len(one) == 2 and one == other[::-1])
