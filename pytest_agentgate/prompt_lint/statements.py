"""Cuts a prompt into sentences, each with its line and what it stands under."""

import bisect
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

from pytest_agentgate.prompt_lint.findings import Quote
from pytest_agentgate.prompt_lint.words import either

# No instruction is this long. A longer run of text is data, and is left alone.
_LONGEST = 1000
_HEADING = re.compile(
    r"\s*(?:(#{1,6})\s+(.+)|\*\*([^*]+)\*\*|【(.+)】|\[([^\]\"]+)\]|<([\w -]+)>)\s*"
)
_CLOSING_TAG = re.compile(r"\s*</[\w -]+>\s*")
_BULLET = re.compile(
    r"\s*(?:[-*+>]\s|[•·]|\d{1,3}[.)]\s|\d{1,3}[、）]|\d{1,3}\.(?=[^\x00-\x7f])"
    r"|[(（]\w{1,2}[)）]|[一二三四五六七八九十]+、)\s*"
)
_SENTENCE = re.compile(r".+?(?:[。！？]+|(?<!e\.g)(?<!i\.e)(?<!etc)(?<!vs)[.!?](?=\s)|$)")
_EXAMPLE = either("examples?|samples?|few.shot", "示例|例子|样例|范例")
_DIALOGUE = re.compile(r"(?i)\W*(user|customer|assistant|q|a|good|bad|用户|客户|问|答)\W*[:：]")
_CONDITIONAL = re.compile(r"(if|when|for)\b|如果|若|当|对于")
_CONTRACTIONS = {"can't": "can not", "cannot": "can not", "won't": "will not", "n't": " not"}


@dataclass(frozen=True, slots=True)
class Statement:
    quote: Quote
    # In lower case, with plain punctuation and no emphasis marks.
    text: str
    # Outermost first.
    headings: tuple[str, ...]
    # The lines that open the lists it is in, such as "never do these:", and a condition before it.
    lead_ins: tuple[str, ...]
    # A line of a fenced block: it may describe a field, and is never an instruction.
    is_code: bool = False


@dataclass(slots=True)
class Prompt:
    statements: list[Statement] = field(default_factory=list)
    # Fenced blocks, by their first line.
    blocks: dict[int, str] = field(default_factory=dict)


@dataclass(slots=True)
class _Paragraph:
    indent: int
    is_item: bool
    text: str = ""
    starts: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def add(self, text: str, line: int) -> None:
        self.starts.append(len(self.text))
        self.lines.append(line)
        self.text += text + " " * text[-1:].isascii()

    def runs_on(self, text: str) -> bool:
        """Whether `text` is the rest of a sentence that was wrapped."""
        if len(self.text) > _LONGEST or self.text.rstrip()[-1:] in ".!?:。！？：；{}[]|":
            return False
        wide = len(self.text[self.starts[-1] :].encode()) >= 70
        return text[0].islower() or self.text.endswith("，") or (wide and not text[0].isupper())


def normal(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'").replace("**", "")
    for short, long in _CONTRACTIONS.items():
        text = text.replace(short, long)
    return " ".join(text.split())


def read_prompt(lines: list[tuple[int, str]], file: str) -> Prompt:
    prompt = Prompt()
    headings: list[tuple[int, str]] = []
    leads: list[_Paragraph] = []
    for kind, part in _parts(lines):
        if kind == "heading":
            headings = [above for above in headings if above[0] < part.indent]
            headings += [(part.indent, normal(part.text))] if part.text else []
            leads = []
            continue
        if kind == "text":
            leads = [lead for lead in leads if _opens(lead, part)]
        titles = tuple(title for _, title in headings)
        above = tuple(normal(lead.text) for lead in leads)
        if not any(len(title) < 40 and _EXAMPLE.search(title) for title in titles[-1:] + above):
            if kind == "code":
                prompt.blocks[part.lines[0]] = part.text
                prompt.statements += [
                    Statement(Quote(file, line, text.strip()), normal(text), titles, above, True)
                    for line, text in zip(part.lines, part.text.split("\n"), strict=True)
                    if len(text) <= _LONGEST
                ]
            elif not _DIALOGUE.match(part.text):
                prompt.statements += _sentences(part, file, titles, above)
        if kind == "text" and part.text.rstrip("* ").endswith((":", "：")):
            last = _SENTENCE.findall(part.text.strip())[-1]
            leads.append(_Paragraph(part.indent, part.is_item, last[-_LONGEST:]))
    return prompt


def _opens(lead: _Paragraph, part: _Paragraph) -> bool:
    is_data = part.text.startswith(("{", "|", '"'))
    return part.indent > lead.indent or is_data or (part.is_item and not lead.is_item)


def _parts(lines: list[tuple[int, str]]) -> Iterator[tuple[str, _Paragraph]]:
    """Each heading (its level as the indent), paragraph or list item, and fenced block."""
    current: _Paragraph | None = None
    code: list[tuple[int, str]] | None = None
    for number, line in lines:
        text, is_fence = line.strip(), line.lstrip().startswith(("```", "~~~"))
        if code is not None and not is_fence:
            code.append((number, line))
            continue
        heading = len(text) < 200 and (_HEADING.fullmatch(line) or _CLOSING_TAG.fullmatch(line))
        bullet = _BULLET.match(line)
        if current and (is_fence or heading or bullet or not text or not current.runs_on(text)):
            yield "text", current
            current = None
        if is_fence:
            if code:
                yield from _block(code)
            code = [] if code is None else None
        elif heading:
            marks, *names = heading.groups() or [None]
            yield (
                "heading",
                _Paragraph(len(marks or "#######"), False, "".join(filter(None, names))),
            )
        elif text:
            current = current or _Paragraph(len(line) - len(line.lstrip()), bool(bullet))
            current.add(line[bullet.end() :].strip() if bullet else text, number)
    if current:
        yield "text", current
    yield from _block(code or [])


def _block(lines: list[tuple[int, str]]) -> Iterator[tuple[str, _Paragraph]]:
    text = "\n".join(line for _, line in lines)
    if "{" in text:
        yield "code", _Paragraph(0, False, text, lines=[number for number, _ in lines])
    elif lines:
        # A prompt is often kept in a fence of its own.
        yield from _parts(lines)


def _sentences(
    part: _Paragraph, file: str, headings: tuple[str, ...], lead_ins: tuple[str, ...]
) -> Iterator[Statement]:
    condition: tuple[str, ...] = ()
    for match in _SENTENCE.finditer(part.text):
        said = match[0].strip()
        if not said or len(said) > _LONGEST:
            continue
        start = match.start() + match[0].find(said)
        line = part.lines[bisect.bisect_right(part.starts, start) - 1]
        text = normal(said)
        if is_conditional := _CONDITIONAL.match(text):
            condition = ()
        yield Statement(Quote(file, line, said), text, headings, lead_ins + condition)
        if is_conditional:
            condition = (text.partition(",")[0],)
