"""Finds the amounts in a sentence, and whether each is a ceiling, a floor or exact."""

import re
from typing import Literal, NamedTuple

from pytest_agentgate.prompt_lint.words import either, stem

Bound = Literal["most", "least", "exact"]

NEGATION = either(
    "not|never|no|nor|avoid|refrain|forbidden|prohibited|banned|disallowed",
    "绝不|决不|不得|不要|不能|不可以?|不允许|不准|不许|不应该?|禁止|严禁|切勿|请勿|避免|勿"
    "|(?<![区分类级性特识告差个])别(?![人的])|不(?!同|满|足|够|确定|清楚|明|管|论|仅|然|过|少|良|当)",
)
_ABOVE = either(
    "more than|greater than|longer than|higher than|later than|over|above|exceed(?:s|ing)?|beyond",
    "超过|超出|高于|大于|多于",
)
_BELOW = either("less than|fewer than|shorter than|lower than", "低于|少于|小于")
_MOST = either(
    "at most|up to|max(?:imum)?|under|below|within|cap(?:ped|s)?|limit(?:ed|s)?|or less|or fewer"
    "|ceiling",
    "最多|至多|上限|最高|最大|最长|以内|之内|以下|内(?![容部])|限额|限制|控制",
)
_LEAST = either("at least|min(?:imum)?|or more", "至少|最少|下限|最低|以上")
_ENGLISH = [
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
]
_WORDS = {word: value for value, word in enumerate(["one", *_ENGLISH], 1)} | {
    "fifteen": 15,
    "twenty": 20,
    "thirty": 30,
    "fifty": 50,
}
_DIGITS = {char: value for value, char in enumerate("零一二三四五六七八九")} | {"两": 2}
_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10_000}
_UNITS = {
    ("seconds", 1): "second sec 秒",
    ("seconds", 60): "minute 分钟",
    ("seconds", 3600): "hour hr 小时 个小时",
    ("seconds", 86_400): "day 天 日",
    ("seconds", 604_800): "week 周",
    ("month", 1): "month 个月",
    ("workday", 1): "个工作日 工作日",
    ("dollar", 1): "$ dollar usd 美元",
    ("yuan", 1): "¥ yuan rmb cny 元 块钱 块",
    ("euro", 1): "€ euro eur 欧元",
    ("pound", 1): "£ gbp",
    ("%", 1): "% percent",
    ("字", 1): "字 个字 个字符 字符 个汉字",
    ("句", 1): "句 句话 个句子",
    ("个", 1): "个 条 件 张 款 项 位 名 种",
    ("次", 1): "次 轮",
    ("折", 1): "折",
    ("年", 1): "年",
}
_UNIT_OF = {stem(name): unit for unit, names in _UNITS.items() for name in names.split()}
_CHINESE_UNITS = "|".join(sorted((n for n in _UNIT_OF if not n.isascii()), key=len, reverse=True))
_AMOUNT = re.compile(
    rf"(?P<sign>[$¥€£] ?)?(?<![a-z\d.#_第])(?P<number>\d+(?:,\d{{3}})*(?:\.\d+)?万?"
    rf"|(?:{'|'.join(_WORDS)})(?![a-z])|[一二两三四五六七八九十][零一二两三四五六七八九十百千万]*(?={_CHINESE_UNITS}))"
    rf"(?:[ -]?(?P<unit>%|{_CHINESE_UNITS}|[a-z]+))?"
)
# After one of these a number is a name, as in "tier 2".
_NAMED = re.compile(r"\b(step|tier|level|option|phase|stage|version|rule|plan|grade|section) $")


class Quantity(NamedTuple):
    bound: Bound
    unit: str
    value: float


def quantities(clause: str) -> tuple[list[Quantity], str]:
    """The amounts, and the clause without them and their bounding words."""
    found, rest, position = [], [], 0
    for match in _AMOUNT.finditer(clause):
        before, after = clause[position : match.start()], clause[match.end() :][:9]
        word = match["unit"] or ""
        known = _UNIT_OF.get((match["sign"] or "").strip()) or _UNIT_OF.get(stem(word))
        bound = _bound(clause[: match.start()], before, f"{word} {after}")
        is_article = match["number"] in ("one", "一") and bound == "exact"
        if _NAMED.search(before) or is_article or not (known or word or bound != "exact"):
            continue
        counts = not known and (word.endswith("s") or match["number"] in ("one", "1"))
        unit, scale = known or (stem(word) if counts else "", 1)
        found.append(Quantity(bound, unit, _value(match["number"]) * scale))
        rest.append(before)
        is_unit = counts or stem(word) in _UNIT_OF
        position = match.end() if is_unit else match.end("number")
    text = " ".join([*rest, clause[position:]])
    for pattern in (_ABOVE, _BELOW, _MOST, _LEAST) if found else ():
        text = pattern.sub(" ", text)
    return found, text


def _bound(all_before: str, before: str, after: str) -> Bound:
    negated = bool(NEGATION.search(all_before))
    if _ABOVE.search(before):
        return "most" if negated else "least"
    if _BELOW.search(before):
        return "least" if negated else "most"
    if _LEAST.search(before) or _LEAST.search(after):
        return "least"
    return "most" if _MOST.search(before) or _MOST.search(after) else "exact"


def _value(number: str) -> float:
    if number in _WORDS:
        return _WORDS[number]
    if number[0].isdigit():
        return float(number.rstrip("万").replace(",", "")) * _SCALES.get(number[-1], 1)
    total, digit = 0, 0
    for char in number:
        if char == "万":
            total, digit = (total + digit) * _SCALES[char], 0
        elif char in _SCALES:
            total, digit = total + (digit or 1) * _SCALES[char], 0
        else:
            digit = _DIGITS[char]
    return total + digit
