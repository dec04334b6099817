import json
import random

import pytest
from pii_texts import harmless, personal

from pytest_agentgate.common.pii import (
    find_pii,
    mask_pii,
    pii_as_references,
    with_references_filled,
)
from pytest_agentgate.traffic.masking import Masker


def test_nearly_all_personal_data_is_found_where_it_stands():
    found = [
        (kind, data) in [(pii.kind, text[pii.start : pii.end]) for pii in find_pii(text)]
        for kind, data, text in personal(500, seed=1)
    ]
    assert sum(found) >= 0.95 * len(found)


def test_orders_prices_hotlines_and_files_are_left_alone():
    assert sum(bool(find_pii(text)) for text in harmless(480, seed=1)) <= 4
    rng = random.Random(1)
    assert sum(bool(find_pii(str(rng.randrange(10**18, 10**19)))) for _ in range(2000)) <= 20


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("加她vx13812345678", "加她vx[phone]"),
        ("买家电话：1.13812345678", "买家电话：1.[phone]"),
        ("座机（0571）88886666", "座机[phone]"),
        ("13812345678 13912345678", "[phone] [phone]"),
        ("Call (555) 123-4567 or 06 12 36 39 75", "Call [phone] or 06 12 36 39 75"),
        ("Tel: 06 12 36 39 75", "Tel: [phone]"),
        # The check digit is wrong, and the label decides.
        ("身份证330106 19900307 1234", "身份证[national_id]"),
        ("330106199003071234", "330106199003071234"),
        ("Order 4111111111111111", "Order 4111111111111111"),
        ("Paid with 4111 1111 1111 1111 04/29", "Paid with [card] 04/29"),
        ("Contact for this order: 713-785-2885", "Contact for this order: [phone]"),
        ("The code for this order: 13812345678", "The code for this order: 13812345678"),
        ("Order 713-785-2885", "Order 713-785-2885"),
        ("打 158.7235.6990 就行", "打 [phone] 就行"),
        ("销售额13812345678元", "销售额13812345678元"),
        ("电话13812345678元先生", "电话[phone]元先生"),
        ("z***@163.com, Q3@final.docx", "z***@163.com, Q3@final.docx"),
        ("***ann***@163.com", "***[email]"),
        ("/reset?email=amy%40gmail.com", "/reset?email=[email]"),
        ("客服电话13812345678", "客服电话[phone]"),
        ("https://ann@git.example.com/app", "https://ann@git.example.com/app"),
    ],
)
def test_a_label_and_the_neighbours_say_what_a_number_is(text, masked):
    assert mask_pii(text) == masked


def test_a_reply_is_kept_without_personal_data_and_reads_back_whole():
    question = "Her card is\n4111 1111 1111 1111, mail\nann@example.com"
    reply = json.dumps({"quotes": [question]})
    kept = pii_as_references(reply, question)
    assert "4111" not in kept
    assert "ann@" not in kept
    assert with_references_filled(kept, question) == reply
    assert pii_as_references("bob@example.com", question) is None


def test_a_row_is_masked_by_its_fields_names_and_says_what_was_not_checked():
    masker = Masker()
    row = {
        "input": "收货人：张三，李四也要一件",
        "身份证号": "330106900307123",
        "联系电话": 88886666,
        "result": '{"buyerName": "Ann", "headphone": "x1"}',
        "has_phone": True,
        "account": "99887766",
    }
    assert masker.value(row) == row | {
        "input": "收货人：[masked]，李四也要一件",
        "身份证号": "[masked]",
        "联系电话": "[masked]",
        "result": '{"buyerName":"[masked]","headphone":"x1"}',
    }
    fields = [note.rpartition(": ")[2] for note in masker.notes()]
    assert fields == ["身份证号, 联系电话, result.buyerName", "input", "account"]
