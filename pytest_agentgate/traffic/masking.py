"""Takes personal data out of what is about to be committed to a repository."""

import re
from collections.abc import Sequence
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import dumps, structured
from pytest_agentgate.common.normalize import normalize
from pytest_agentgate.common.pii import mask_pii
from pytest_agentgate.common.text import listed

_MASKED = "[masked]"
_IN_CHINESE = (
    "姓名|收[件货]人|寄件人|联系人|持卡人|联系方式|地址|住址|电话|手机|座机|邮箱|密码|生日|出生日期"
    "|身份证|证件|护照|银行卡|卡号|微信|车牌"
)
# Names and addresses have no shape, but the end of the name of the field that holds one tells.
_PERSONAL_FIELD = re.compile(
    r"(?:\b(?:(?:first|last|full|given|family|sur|nick|real|user|customer|client|patient|buyer"
    r"|recipient|receiver|contact|passenger|holder) ?name|recipient|consignee|address|addr|street"
    r"|dob|date ?of ?birth|birth ?(?:day|date)|(?:tele|cell|mobile)?phone|tel|mobile|e ?mail|ssn"
    r"|passport|password|iban|(?:id|credit|bank) ?card|card(?= ?n)|national ?id|license ?plate)"
    rf"(?: ?(?:number|no|line))?|(?:{_IN_CHINESE})(?:号码?)?) ?\d?$"
)
# The same in a form that was pasted into a message.
_LABELLED = re.compile(
    r"((?:姓名|收[件货]人|联系人|地址|住址|(?i:\b(?:full name|address)))[:：] *)[^\n,，;；。\"]+"
)
_LONG_NUMBER = re.compile(r"\d(?:[ -]?\d){6}")
_PROSE = re.compile(r"[^\W\d] [^\W\d]|[^\x00-\x7f]|^[A-Z][a-z]+$")


class Masker:
    def __init__(self, patterns: Sequence[str] = ()) -> None:
        """`patterns` are the user's own, for what has no general shape."""
        try:
            self._patterns = [re.compile(pattern) for pattern in patterns]
        except re.error as error:
            raise UsageError(f"--mask {error.pattern!r} is not a valid pattern: {error}") from None
        # The paths of the fields that each of `notes` is about.
        self._by_name: dict[str, None] = {}
        self._with_prose: dict[str, None] = {}
        self._with_numbers: dict[str, None] = {}

    def text(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(lambda match: _MASKED if match[0] else "", text)
        return _LABELLED.sub(rf"\1{_MASKED}", mask_pii(text))

    def name(self, name: str) -> str:
        """In an id or a path, `_` and letters adjoin a number that prose would set apart."""
        pieces = re.split(r"(\d[\d-]{10,}[Xx]?)", self.text(name))
        if not re.fullmatch(r"[0-9a-f-]{16,}", name):
            pieces[1::2] = map(mask_pii, pieces[1::2])
        return "".join(pieces)

    def value(self, value: Any, path: str = "") -> Any:
        """`value` is plain JSON data."""
        if isinstance(value, list):
            return [self.value(item, path) for item in value]
        if isinstance(value, dict):
            return self._fields(value, path)
        if isinstance(value, bool) or not isinstance(value, str | int):
            return value
        # Tools' arguments and results are often JSON inside a text.
        if (data := structured(value)) is not value:
            masked = self.value(data, path)
            return value if masked == data else dumps(masked)
        text = str(value)
        safe = self.name(text) if re.fullmatch(r"[\w-]+", text, re.ASCII) else self.text(text)
        if _PROSE.search(safe):
            self._with_prose[path] = None
        if _LONG_NUMBER.search(safe):
            self._with_numbers[path] = None
        return value if safe == text else safe

    def _fields(self, fields: dict[str, Any], path: str) -> dict[str, Any]:
        masked: dict[str, Any] = {}
        for key, item in fields.items():
            name = self.text(key)
            if name in masked:
                name += f" {len(masked)}"
            inner = f"{path}.{name}" if path else name
            if item and item is not True and _is_personal(key):
                masked[name] = _MASKED
                self._by_name[inner] = None
            else:
                masked[name] = self.value(item, inner)
        return masked

    def notes(self) -> list[str]:
        """What was masked for its field's name, and what a person still has to read."""
        about = {
            "masked for the field's name": self._by_name,
            "not checked, since a name or an address in prose has no shape": self._with_prose,
            "long numbers of no known kind were kept (see --mask and --drop)": self._with_numbers,
        }
        return [f"{what}: {listed(list(paths), 12)}" for what, paths in about.items() if paths]


def _is_personal(field: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", normalize(field).text)
    return bool(_PERSONAL_FIELD.search(words.lower().strip()))
