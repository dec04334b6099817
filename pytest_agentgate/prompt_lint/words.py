"""Reduces English and Chinese wording to terms that can be compared.

An English term is a stemmed word. A Chinese term is one character, so no segmenter is needed.
"""

import re
from functools import lru_cache


def either(english: str, chinese: str = "") -> re.Pattern[str]:
    """English alternatives match whole words, even beside Chinese; Chinese ones match anywhere."""
    pattern = f"(?<![a-z])(?:{english})(?![a-z])"
    return re.compile(f"{pattern}|{chinese}" if chinese else pattern, re.IGNORECASE)


# Grammar, emphasis, and words that only name the two parties or the reply.
_EMPTY = """
a an the this that these those it its they them their there your you yours our we us my me i
is are be been being was am do does did done have has had get will would shall should must can
could may might need ought to of in on at for with by from as into about per and or but also so
then than just simply please always never not no ever any every each all some both only such
s t own really strictly absolutely anything everything circumstances circumstance case time
whatsoever regardless make sure ensure remember try required require mandatory allowed allow
permitted permit forbidden prohibited banned avoid refrain under important note rule critical
warning reminder feel free agent assistant bot user customer client people answer response reply
respond message output text use include add put contain give provide offer issue grant keep write
written format formatted given kept if when whenever where while
"""
_EMPTY_CHINESE = re.compile(
    "任何情况下|无论如何|任何时候|每一?[条次个笔]|所有|全部|任何|一律|始终|总是|永远|务必|必须|一定"
    "|应该|应当|需要|可以|允许|绝对|严格|确保|尽量|主动|直接|注意|重要|规则|[向给对为跟和]?(?:用户|客户|顾客)"
    "|助手|回答|回复|答复|作答|输出|使用|采用|包含|加上|添加|附上|带上|提供|给予|给出|发放|进行|保持|内容"
    "|如果|格式|首?先|多用|[你您我请要应须需都也均的地得了在中时是把将用以来并且和与或及其该这那个就则还]"
)
_SYNONYMS = {
    "tell": "reveal disclose share mention discuss expose divulge",
    "link": "url hyperlink",
    "emoji": "emoticon",
    "escalate": "transfer",
    "ask": "request",
    "apologize": "apologise apology",
    "promise": "guarantee",
    "recommend": "suggest recommendation suggestion",
    "cite": "citation",
    "approve": "approval authorize authorise",
    "cancel": "cancellation",
}
_SYNONYMS_CHINESE = {
    "告知": "透露|泄露|告诉|披露|提及|提到",
    "表情": "表情符号|表情包|emojis?",
    "道歉": "致歉",
    "承诺": "保证",
    "询问": "索要|索取",
    "转人工": "转接?[到给至]?人工(?:客服)?",
}
_TOKEN = re.compile(r"[\u3400-\u9fff]|\d+(?:\.\d+)*|[^\W\d\u3400-\u9fff]+")
_CHINESE = re.compile(r"[\u3400-\u9fff]")


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    if len(word) > 3:
        word = re.sub(r"(?<=\w{2})ie[sd]$", "y", word)
        word = re.sub(r"(?<=\w{3})(?:ing|ed|(?<!s)s)$", "", word)
    return re.sub(r"(?<=\w{2})e$|(?<=(\w))\1$", "", word) if word.isalpha() else word


_EMPTY_STEMS = {stem(word) for word in _EMPTY.split()} | {"used", "using"}
_MEANING = {stem(word): stem(name) for name, words in _SYNONYMS.items() for word in words.split()}


def is_chinese(text: str) -> bool:
    return bool(_CHINESE.search(text))


def terms(text: str) -> list[str]:
    """The words of lower-case `text` that say what it is about, in order."""
    if is_chinese(text):
        for name, spellings in _SYNONYMS_CHINESE.items():
            text = re.sub(spellings, name, text)
        text = _EMPTY_CHINESE.sub(" ", text)
    stems = map(stem, _TOKEN.findall(text))
    return [_MEANING.get(word, word) for word in stems if word not in _EMPTY_STEMS]
