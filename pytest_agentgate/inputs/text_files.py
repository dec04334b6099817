"""Opens text files, with errors that name the file and the line."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TextIO

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.limits import MAX_FILE, MAX_LINE, too_large

UTF8 = "utf-8-sig"
_SAMPLE = 1 << 16
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
# What Excel and WPS write for plain "CSV", by the language of the system. The first two are read;
# the others are listed so that they are not taken for those.
_CODE_PAGES = ["gb18030", "cp1252", "big5", "cp932", "cp949", "cp1250", "cp1251"]
_REMEDY = 'save it as UTF-8 (in Excel or WPS: "CSV UTF-8", or .xlsx)'


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None


def encoding_of(path: Path, *, code_pages: bool = False) -> str:
    """The name of the file's codec: UTF-8 or UTF-16 or, if allowed, a spreadsheet's code page."""
    with reading(path), path.open("rb") as file:
        sample = file.read(_SAMPLE)
        # ASCII tells nothing, and a table's first other character may come late.
        while code_pages and sample.isascii() and b"\0" not in sample:
            if not (sample := file.read(_SAMPLE)):
                break
        sample += file.readline(_SAMPLE)
    # UTF-16 shows in a file's first bytes.
    if b"\0" not in sample[:4] and not sample.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        lines = [line for line in sample.splitlines() if not line.isascii()]
        # UTF-8 with a damaged line is refused at that line, not read as something else.
        if not code_pages or 2 * sum(map(_is_utf8, lines)) >= len(lines):
            return UTF8
        sample = b"\n".join(lines)

    import chardet

    known = _UNICODE + (_CODE_PAGES if code_pages else [])
    best = (
        chardet.detect(sample, include_encodings=known, no_match_encoding=None)["encoding"] or UTF8
    )
    if best.lower().startswith(("utf", "gb")):
        return best
    # A few Chinese words can pass for Western text, and a wrong guess would garble them.
    western = sample.decode(best, "replace") == sample.decode("cp1252", "replace")
    if western and "\ufffd" in sample.decode("gb2312", "replace"):
        return "cp1252"
    raise UsageError(f"{path} is not UTF-8, and its encoding is unclear; {_REMEDY}")


@contextmanager
def open_text(
    path: Path, encoding: str | None = None, *, newline: str | None = None
) -> Iterator[TextIO]:
    encoding = encoding or encoding_of(path)
    with reading(path), path.open(encoding=encoding, newline=newline) as file:
        try:
            yield file
        except UnicodeError:
            raise _undecodable(path, encoding) from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        if path.stat().st_size > MAX_FILE:
            raise too_large(path, "the file", MAX_FILE, "split it, or use JSONL for a dataset")
        return file.read()


def lines_of(file: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(partial(file.readline, MAX_LINE), ""), 1):
        if len(line) == MAX_LINE:
            raise too_large(f"{path}:{number}", "the line", MAX_LINE, "put one row on each line")
        yield line


def _is_utf8(line: bytes) -> bool:
    text = line.decode(errors="replace")
    damaged = text.count("\ufffd")
    return 10 * damaged <= len(text) - len(text.encode("ascii", "ignore"))


def _undecodable(path: Path, encoding: str) -> UsageError:
    name = "UTF-8" if encoding == UTF8 else encoding
    try:
        with path.open(encoding=encoding, errors="replace") as file:
            lines = enumerate(lines_of(file, path), 1)
            line = next((number for number, text in lines if "\ufffd" in text), 1)
    except UnicodeError:
        line = 1
    return UsageError(f"{path}:{line}: this is not {name} text; {_REMEDY}")
