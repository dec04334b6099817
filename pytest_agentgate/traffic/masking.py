"""Takes personal data out of what is about to be committed to a repository."""

import re
from collections.abc import Sequence
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.pii import mask_pii
from pytest_agentgate.inputs.table_layout import name_key

# Names and addresses have no shape, but the field that holds one tells.
_PERSONAL_FIELD = re.compile(
    r"(first|last|full|given|family|sur|user|customer|client|patient|recipient|contact)name"
    r"|(street|home|postal|billing|shipping|delivery|ip)?address|street|dob|dateofbirth|birthday"
    r"|(tele|cell|mobile)?phone(number)?|mobile|ssn|passport(number)?|password"
    r"|姓名|收件人|(收货|家庭)?地址|住址|电话|手机号?|密码"
)


class Masker:
    def __init__(self, patterns: Sequence[str] = ()) -> None:
        """`patterns` are the user's own, for what has no general shape."""
        try:
            self._patterns = [re.compile(pattern) for pattern in patterns]
        except re.error as error:
            raise UsageError(f"--mask {error.pattern!r} is not a valid pattern: {error}") from None

    def text(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(lambda match: "[masked]" if match[0] else "", text)
        return mask_pii(text)

    def name(self, name: str) -> str:
        """In an id or a path, `_` and letters adjoin a number that prose would set apart."""
        pieces = re.split(r"([\d-]{11,}[Xx]?)", self.text(name))
        if not re.fullmatch(r"[0-9a-f-]{16,}", name):
            pieces[1::2] = map(mask_pii, pieces[1::2])
        return "".join(pieces)

    def value(self, value: Any) -> Any:
        """`value` is plain JSON data."""
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            masked: dict[str, Any] = {}
            for key, item in value.items():
                name = self.text(key)
                if name in masked:
                    name += f" {len(masked)}"
                is_personal = item and _PERSONAL_FIELD.fullmatch(name_key(key))
                masked[name] = "[masked]" if is_personal else self.value(item)
            return masked
        if not isinstance(value, str | int):
            return value
        text = str(value)
        safe = self.name(text) if re.fullmatch(r"[\w-]+", text, re.ASCII) else self.text(text)
        return value if safe == text else safe
