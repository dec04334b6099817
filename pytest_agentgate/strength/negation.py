"""Turns an English or Chinese statement into its opposite, where one small edit surely does."""

import re

_VERBS = "am|is|are|was|were|has|have|had|will|would|can|could|should|must|does|do|did"
# Each is tried in turn. Those that take a negation away come first, so that none is doubled.
_EDITS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"^(\s*)yes\b", r"\1No"),
        (r"^(\s*)no(?=[,.!]|$)", r"\1Yes"),
        (r"\b(can)(?:['’]t|not)\b", r"\1"),
        (r"\bwon['’]t\b", "will"),
        (r"n['’]t\b", ""),
        (r"\b(?:not|never) ", ""),
        (r"\bunable\b", "able"),
        (r"\b(can)\b", r"\1not"),
        (r"\b(has|have|had)\b(?! (?:been|\w+ed|sent|made|found|paid|done)\b)", "no longer \\1"),
        (rf"(\b(?:{_VERBS})|\w['’](?:ve|ll|re|m))\b", r"\1 not"),
        (r"^(\s*)(\w{3,}ed)\b", r"\1Not \2"),
        (r"无法", "可以"),
        (r"不(?=可以|能|会|是|支持|需要|符合)|没(?=有)", ""),
        (r"尚?未(?!来)", "已"),
        (r"已经?", "未"),
        (r"(可以|能够|支持|需要|符合)", r"不\1"),
        (r"(?<![但于还或总])是(?!否)", "不是"),
    )
]


def negated(sentence: str, expected: str = "") -> str | None:
    """The edit goes to the clause that holds `expected`, if one does."""
    place = sentence.casefold().find(expected) if expected else -1
    start = max(sentence.rfind(mark, 0, max(place, 0)) for mark in (", ", "; ", "，", "；")) + 1
    for cut in dict.fromkeys((start, 0)):
        for pattern, replacement in _EDITS:
            changed, count = pattern.subn(replacement, sentence[cut:], count=1)
            if count:
                return sentence[:cut] + changed
    return None
