"""Whether a number is a card, a national id or a phone: by issuer, check digit and label."""

import re
from typing import Literal

NumberKind = Literal["national_id", "card", "phone"]


def _label(words: str) -> re.Pattern[str]:
    """Matches where the text before a number ends in one of `words`, or in "WORD number is:"."""
    filler = r"number|no|id|is|on|at|me|us|her|him|them|号码?|是|为|[\s:#.=\"'(-]"
    return re.compile(rf"(?<![a-z])(?:{words})(?:{filler}){{0,8}}(?:[1-9]\. ?)?$", re.IGNORECASE)


_THINGS = (
    "order|invoice|tracking|ticket|reference|ref|transaction|serial|sku|part|model|isbn|ean|imei"
    "|sizes?|shipment|waybill|rma|订单|单号|编号|流水|货号|型号|交易号|[$¥€£]"
)
_NOT_PERSONAL = _label(_THINGS)
# In "the contact for this order is", the order is not what the number names.
_IN_PASSING = _label(rf"(?:on|for|with) (?:the|this|that|your|his|her|their) (?:{_THINGS})")
_CURRENCY_AFTER = re.compile(r"[万亿]?[美欧日港]?元| ?(?:dollars|euros|pounds|yuan)\b")
_ID = _label("ssn|social security|national id|身份证|证件")
_CARD = _label("card|卡")
_PHONE = _label(
    "(?:tele|cell)?phone|tel|mobile|cell|call|whatsapp|vx|wx|电话|手机|座机|微信|致电|拨打"
)
_HOTLINE = _label("hotline|helpline|热线|客服电话")

# Visa, Mastercard and Mir, American Express, Diners, JCB, Discover and UnionPay, by length.
_ISSUED = re.compile(
    r"4\d{15}|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|35\d{14}"
    r"|(?:6011|64[4-9]\d|65\d\d)\d{12}|62\d{14,17}"
)
_CARD_GROUPS = re.compile(
    r"\d+|\d{4}([ .-])(?:(?:\d{4}\1){2,3}\d{1,4}|\d{6}\1\d{4,5})|\d{6} \d{13}"
)
_SSN = re.compile(r"(?!000|666|9)\d{3}-(?!00)\d\d-(?!0000)\d{4}")
# A province and its county, a date of birth, a serial number and a check character.
_CHINESE_ID = re.compile(
    r"(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[1-3])\d{4}"
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{4}[\dX]"
)
# How a number without a country code is written where it is known without a label.
_NATIONAL = {
    "CN": re.compile(
        r"(?:(?:00)?86[ -]?)?1\d\d[ -]?\d{4}[ -]?\d{4}|\(?0\d{2,3}[) -]+\d{3,4}[ -]?\d{4}"
        r"|1\d\d\.\d{4}\.\d{4}|400[ -]?\d{3}[ -]?\d{4}"
    ),
    "US": re.compile(r"(?:1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"),
    "GB": re.compile(r"\(?0\d{2,4}\)? \d{3,4} ?\d{3,4}"),
}
_DATE_OR_AMOUNT = re.compile(r"\d{4}[.-]\d\d?[.-]\d\d?(?: \d\d?)?|\+?\d+\.\d+")
_JOINED_BEFORE = re.compile(r"(?:[A-Za-z0-9][_-]?|\d\.)$")
_JOINED_AFTER = re.compile(r"[_-]?[A-Za-z0-9]|\.\d|\.[a-z]{2,4}\b", re.ASCII)


def number_kind(text: str, start: int, end: int) -> NumberKind | None:
    """Of `text[start:end]`. A label before it counts for more than a check digit does."""
    number, before = text[start:end], text[max(0, start - 40) : start]
    digits = re.sub(r"[^\dX]", "", number.upper())
    if len(digits) < 7 or _JOINED_AFTER.match(text, end):
        return None
    if _NOT_PERSONAL.search(before) and (number.isdigit() or not _IN_PASSING.search(before)):
        return None
    if _ID.search(before) and re.fullmatch(r"\d{9}|\d{15}|\d{17}[\dX]", digits):
        return "national_id"
    if _CARD.search(before) and _ISSUED.fullmatch(digits):
        return "card"
    labelled_phone = bool(_PHONE.search(before))
    is_amount = _CURRENCY_AFTER.match(text, end)
    if not labelled_phone and (is_amount or _is_part_of_more(text, start, end)):
        return None
    if _SSN.fullmatch(number) or (_CHINESE_ID.fullmatch(digits) and _id_checks(digits)):
        return "national_id"
    if _ISSUED.fullmatch(digits) and _CARD_GROUPS.fullmatch(number) and _luhn_checks(digits):
        return "card"
    if not digits.isdigit() or len(digits) > 15 or _DATE_OR_AMOUNT.fullmatch(number):
        return None
    return "phone" if _is_phone(number, labelled_phone, bool(_HOTLINE.search(before))) else None


def _is_part_of_more(text: str, start: int, end: int) -> bool:
    """As of a code, a decimal or a longer row of groups. The "1." of a list is none of them."""
    before = text[max(0, start - 8) : start]
    if re.search(r"(?:^|\n)[1-9]\.$", before):
        return False
    in_row = " " in text[start:end] and re.search(r"(?<![\d:/-])\d{4} $", before)
    return bool(in_row or _JOINED_BEFORE.search(before))


def _luhn_checks(digits: str) -> bool:
    values = [int(digit) for digit in reversed(digits)]
    return (sum(values[::2]) + sum(sum(divmod(2 * v, 10)) for v in values[1::2])) % 10 == 0


def _id_checks(digits: str) -> bool:
    """ISO 7064 MOD 11-2."""
    values = [10 if digit == "X" else int(digit) for digit in reversed(digits)]
    return sum(value * 2**place for place, value in enumerate(values)) % 11 == 1


def _is_phone(number: str, labelled: bool, hotline: bool) -> bool:
    regions = [region for region, shape in _NATIONAL.items() if shape.fullmatch(number)]
    international = "+" in number
    if not (regions or international or labelled):
        return False
    import phonenumbers
    from phonenumbers import PhoneNumberType as Type

    types = set()
    for region in regions or _NATIONAL:
        try:
            types.add(phonenumbers.number_type(phonenumbers.parse(number, region)))
        except phonenumbers.NumberParseException:
            return False
    # A business has these, and no person does.
    if hotline or types & {Type.TOLL_FREE, Type.SHARED_COST, Type.PREMIUM_RATE, Type.UAN}:
        return Type.MOBILE in types
    # 555 is the area code of the made-up numbers that test data has.
    made_up = re.match(r"(?:\+?1[ .-]?)?\(?555\D", number)
    return labelled or bool(made_up) or types != {Type.UNKNOWN}
