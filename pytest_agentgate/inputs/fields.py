"""The standard fields of a row: their names, and the ways in which people spell their values."""

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches
from enum import Enum
from functools import lru_cache
from typing import Any, TypeVar

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.text import clip
from pytest_agentgate.inputs.table_layout import name_key
from pytest_agentgate.model.vocabulary import KINDS, NEVER_TOLERATED, SPLITS, Kind, Split

Word = TypeVar("Word", bound=str)


def _by_key(spellings: dict[Word, str]) -> dict[str, Word]:
    return {
        name_key(spelling): word
        for word, others in spellings.items()
        for spelling in (word, *others.split())
    }


_FIELDS = {
    "id": "case_id 编号 用例编号 用例ID 案例编号",
    "input": "输入 问题 用户输入 用户问题",
    "expected": "expected_output 期望 预期 期望输出 预期输出 期望结果 预期结果 参考答案 标准答案",
    "output": "actual_output 输出 实际输出 实际结果 模型输出 回答",
    "trajectory": "messages 轨迹",
    "trial": "试次",
    "tags": "tag 标签",
    "weight": "权重",
    "kind": "kinds 用例类型",
    "split": "划分 数据划分",
    "xfail": "预期失败",
    "skip": "跳过",
    "review_by": "复审日期 复核日期",
    "chosen": "优选",
    "rejected": "劣选",
    "label": "标注",
    "turns": "多轮输入",
    "user": "模拟用户",
    "latency": "耗时",
    "tokens": "",
    "agent_cost": "",
    "timestamp": "时间戳",
    "hard_gate": "hard_gates rules hard_rules 硬门槛 硬性规则",
    "soft_gate": "soft_gates soft_rules 软门槛 软性规则",
    "criteria": "评分标准 评判标准",
}
FIELDS = tuple(_FIELDS)
COLUMNS = _by_key(_FIELDS)
# These may mean "kind", or a team's own categories. A value that names a kind counts as a tag does.
KIND_HINTS = ("类型", "类别", "分类")

_KIND_SPELLINGS: dict[Kind, str] = {
    "regular": "常规 普通 基础 正常",
    "regression": "regressions 回归",
    "bad_case": "bad_cases 坏例 坏案例 历史bad_case 历史坏例",
    "online": "线上 在线 线上回流 回流",
    "adversarial": "对抗",
    "red_team": "red_teams red_teaming 红队",
    "safety": "安全 安全性",
    "judge_validation": "裁判验证 judge验证 评估器验证",
}
_SPLIT_SPELLINGS: dict[Split, str] = {
    "train": "training 训练",
    "validation": "val valid dev 验证",
    "generalization": "generalisation test holdout held_out 泛化 泛化验证 测试",
    "online": "线上 在线 线上回流 回流",
}
_KINDS = _by_key(_KIND_SPELLINGS)
_SPLITS = _by_key(_SPLIT_SPELLINGS)
_BETWEEN_TAGS = re.compile(r"[,;|，；、\n]")
_STRICT_KEYS = [name_key(kind) for kind in sorted(NEVER_TOLERATED)]
_NO = frozenset(["", "false", "no", "n", "0", "0.0", "off", "none", "null", "n/a"]) | frozenset(
    ["否", "不", "无", "暂无", "没有", "不是", "正常", "假"]
)
_YES = frozenset(["true", "yes", "y", "1", "1.0", "on", "x", "✓", "✔", "√", "是", "真"])
# The field's own name is a yes ("跳过"), and with a negation before it a no ("不跳过").
_SWITCHES = {"skip": ("skip", "skipped", "跳过"), "xfail": ("xfail", "预期失败")}
_NEGATIONS = (
    "no",
    "not",
    "dont",
    "don't",
    "donot",
    "never",
    "不",
    "不要",
    "不用",
    "不必",
    "不会",
    "不需要",
    "暂不",
    "noneedto",
    "无需",
    "未",
    "非",
)
_ONE_WORD_REASONS = ("flaky", "broken", "slow", "todo", "wip", "later", "obsolete", "duplicate")
# What may follow the name of a kind or a split: 红队样本集, "safety test cases".
_SET_WORD = re.compile(r"(sets?|cases?|tests?|samples?|data|测试|评测|数据|样本|用例|案例|集|类)$")


class Fields(dict[Any, Any]):
    """A row's values. A name finds its key whatever the case, spaces or underscores."""

    __slots__ = ()

    def __missing__(self, name: Any) -> Any:
        value = self.get(name, self)
        if value is self:
            raise KeyError(name)
        return value

    def __contains__(self, name: object) -> bool:
        return self.get(name, self) is not self

    def get(self, name: Any, default: Any = None) -> Any:
        if name not in self.keys() and isinstance(name, str):
            name = _key_named(name, tuple(self))
        return dict.get(self, name, default)


@lru_cache(maxsize=4096)
def _key_named(name: str, keys: tuple[Any, ...]) -> str:
    """The rows of a dataset have the same keys, and each is asked for the same names."""
    wanted = name_key(name)
    return next((key for key in keys if isinstance(key, str) and name_key(key) == wanted), name)


def text_of(value: Any) -> str:
    """A name, such as an id or a tag, whatever type it came as."""
    return str(value.value if isinstance(value, Enum) else value).strip()


def parse_tags(value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    if type(value) is list and all(type(tag) is str for tag in value):
        return _tidy_tags(tuple(value))
    if isinstance(value, set | frozenset):
        value = sorted(value, key=text_of)
    elif not isinstance(value, list | tuple):
        value = [value]
    if any(isinstance(tag, dict | list) for tag in value):
        raise UsageError(f'tags must be a list of words or "a, b"{_own("tags")}')
    return _tidy_tags(tuple(text_of(tag) for tag in value if tag is not None))


@lru_cache(maxsize=4096)
def _tidy_tags(tags: tuple[str, ...]) -> tuple[str, ...]:
    """An item of a list may itself be "a, b"."""
    words = (word.strip(" '\"[]\t\r") for word in _BETWEEN_TAGS.split(",".join(tags)))
    return tuple(dict.fromkeys(filter(None, words)))


def parse_kind(value: Any) -> Kind | None:
    return _word(value, "kind", _KINDS, KINDS)


def parse_split(value: Any) -> Split | None:
    return _word(value, "split", _SPLITS, SPLITS)


def known_kind(value: Any) -> Any:
    """The kind that `value` spells; anything else unchanged, for a validator to refuse."""
    return _KINDS.get(_word_key(text_of(value)), value)


def known_split(value: Any) -> Any:
    return _SPLITS.get(_word_key(text_of(value)), value)


@lru_cache(maxsize=4096)
def kind_of(own: Kind | None, tags: tuple[str, ...], *defaults: Kind | None) -> Kind:
    """The row's kind, else its file's or marker's, else a tag's; the strictest counts."""
    # "safety smoke" and "safety/pii" are single tags that still name a kind.
    words = (word for tag in tags for word in re.split(r"[\s/:=]+", tag))
    tagged = [_tag_kind(tag, own is None) for tag in tags]
    tagged += [kind for word in words if (kind := _tag_kind(word, False)) in NEVER_TOLERATED]
    return strictest([own, *tagged] if own else [*defaults, *tagged])


def strictest(kinds: Iterable[Kind | None]) -> Kind:
    given = [kind for kind in kinds if kind]
    return next(
        (kind for kind in given if kind in NEVER_TOLERATED), given[0] if given else "regular"
    )


def truth(value: Any) -> bool | None:
    """True for the ways to write yes, false for those to write no, and None for anything else."""
    key = name_key(text_of(value))
    return True if key in _YES else False if key in _NO else None


def parse_reason(value: Any, field: str) -> str | None:
    """Why a case is skipped or expected to fail; None where it is not."""
    if value is None or (key := name_key(text := text_of(value))).rstrip(".。!！") in _NO:
        return None
    names = _SWITCHES[field]
    if key in _YES or key in names:
        return f"marked {field} in the dataset"
    if any(key == negation + name for negation in _NEGATIONS for name in ("", *names)):
        return None
    # One word may as well mean "no" as be a reason, and a wrong guess would drop the case.
    words = re.findall(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+", text)
    is_chinese_word = len(words) < 5 and not re.search(r"[\s:：]", text) and not text.isascii()
    is_one_word = key not in _ONE_WORD_REASONS and (len(words) < 2 or is_chinese_word)
    says_no = any(negation + name in key for negation in _NEGATIONS for name in names)
    says_no = says_no or re.split("[,，]", key)[0] in _NO
    if says_no or (field == "skip" and is_one_word):
        example = f"reason: {clip(text, 30)}"
        better = (
            "that does not read as a no" if says_no else f"of several words, such as {example!r}"
        )
        raise UsageError(
            f"{field} is {clip(text, 60)!r}, which is not understood; write true or false, "
            f"or a reason {better}{_own(field)}"
        )
    return text


def parse_number(value: Any, field: str, *, positive: bool = False) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number) or number < 0 or (positive and number == 0):
        bound = "above 0" if positive else "of 0 or more"
        raise UsageError(
            f"{field} must be a number {bound}, not {clip(repr(value), 60)}{_own(field)}"
        )
    return number


def _word(value: Any, field: str, words: dict[str, Word], known: Iterable[str]) -> Word | None:
    if type(value) is str and value in words:
        return words[value]
    if value is None or not (text := text_of(value)):
        return None
    if word := words.get(_word_key(text)):
        return word
    if not text.isascii():
        known = [spelling for spelling in words if not spelling.isascii()]
    raise UsageError(
        f"unknown {field} {clip(text, 60)!r}; {suggestion(clip(text), known)}{_own(field)}"
    )


@lru_cache(maxsize=4096)
def _word_key(text: str) -> str:
    """Also drops punctuation, and a trailing "set" or "cases" in either language."""
    key = re.sub(r"\W", "", name_key(text))
    while key not in _KINDS and key not in _SPLITS and (ending := _SET_WORD.search(key)):
        key = key[: ending.start()]
    return key


@lru_cache(maxsize=4096)
def hinted_kind(text: str) -> str:
    """A cell under 类型, which may hold a team's own category, but not half of a strict kind."""
    key = _word_key(text)
    named = [kind for word, kind in _KINDS.items() if kind in NEVER_TOLERATED and word in key]
    if named and key not in _KINDS:
        raise UsageError(
            f"the category {clip(text, 60)!r} is nearly the kind {named[0]!r}, which is never "
            "tolerated; correct it, or say which kind the case is in a column `kind` (用例类型)"
        )
    return text


@lru_cache(maxsize=4096)
def _tag_kind(tag: str, refuse_near: bool) -> Kind | None:
    key = _word_key(tag)
    # "unsafe" and "safe" fall under this cutoff; "saftey" and "red_tem" do not.
    near = key not in _KINDS and refuse_near and get_close_matches(key, _STRICT_KEYS, 1, 0.82)
    if near:
        raise UsageError(
            f"the tag {tag!r} is nearly the kind {_KINDS[near[0]]!r}, which is never tolerated; "
            "correct it, or give the case a `kind`"
        )
    return _KINDS.get(key)


def _own(field: str) -> str:
    if field not in FIELDS:
        return ""
    return f" (if this field is your own, pass fields={{{field!r}: None}})"
