"""Simulated texts with and without personal data, written before the detector was."""

# ruff: noqa: E501

import random

WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
FRAMES = {
    "phone": ["Call her on {}.", "You can reach Ann at {} after 5pm", "{}", "Bob ({}) asked twice",
              "她的电话是{}。3天内回访", "收件人 张三 {} 杭州市", "已通知买家，{}，请查收"],
    "card": ["Her card is {}.", "We charged {}, exp 04/29", "{}", "卡号{}已绑定", "退款将退回 {}。"],
    "national_id": ["ID: {}", "The applicant, {}, is 34", "身份证号{}", "王五，{}，已实名"],
    "email": ["Write to {}.", "<{}>", "From: {}\nTo: us", "请联系{}。Thanks", "邮箱：{}"],
}  # fmt: skip
PHONES = [
    "138########", "159 #### ####", "186-####-####", "+86 177 #### ####", "86139########",
    "+86-135########", "0571-88######", "(010) 6### ####", "(415) 55#-####", "212-73#-####",
    "646.28#.####", "+1 312 44# ####", "1-617-25#-####", "503 22# ####", "020 7946 0###",
    "07911 1#####", "+44 7400 ######", "+49 1512 #######", "+33 6 12 ## ## ##", "+91 98### #####",
    "+81 90-2###-####", "+852 91## ####", "06 12 ## ## ##",
]  # fmt: skip
CARDS = [
    "4###############", "4### #### #### ####", "51##-####-####-####", "2223 #### #### ####",
    "37## ###### #####", "34#############", "6011.####.####.####", "6222 02## #### #### ###",
    "621700#############", "3530 #### #### ####", "305# ###### ####",
]  # fmt: skip
EMAILS = ["ann##@example.com", "li.wei+shop@mail.example.cn", "#########@qq.com", "J_Doe@ex.co.uk"]
HARMLESS = [
    "Your order ################ has shipped", "订单号：###################", "订单##################已发货",
    "Order 11#-#######-####### is late", "ORD-2024-######", "Tracking number 9400 1### #### #### #### ##",
    "顺丰单号SF13###########", "运单号 7##############", "Invoice no. 415-2##-####", "1Z###AA1##########",
    "流水号20240515##########", "It is ################### in our system", "PO 45########",
    "Total $#,###,###.##", "合计¥13#########.00", "Up +########.## today", "价格 ###.## ###.## ####.##",
    "EUR 1 ### ### ###", "1#9-2#9 元", "rate 0.13#########", "Sizes 128 256 1024",
    "请拨打400-8##-####", "客服热线 955##", "Call 1-800-2##-####", "Call us at (888) 4##-####",
    "Freephone 0800 ### ####", "客服电话400 6## ####", "服务热线：010-6#######", "Dial 10086 or 12315",
    "logo@2x.png", "icon-##@3x.webp", "IMG_20240515_######.jpg", "report-2024-05-1#.pdf",
    "scan_138########.pdf", "git@code.example:team/app#.git", "react@18.#.#", "backup.17########.tar.gz",
    "2024-05-1# 15:0#:00", "at 17###########", "10.2#.1##.1#", "ISBN 978-7-###-#####-#",
    "550e8400-e29b-41d4-a716-############", "已发送至138****####", "card ending ####", "v1#.#.####.###",
    "31.######, 121.######", "EAN 69###########", "Part 000-##-0000",
]  # fmt: skip


def filled(shape, rng):
    return "".join(rng.choice("0123456789") if c == "#" else c for c in shape)


def card(rng):
    start = filled(rng.choice(CARDS), rng)[:-1]
    digits = [int(c) for c in reversed(start) if c.isdigit()]
    total = sum(digits[1::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[::2])
    return f"{start}{-total % 10}"


def national_id(rng):
    if rng.random() < 0.4:
        return f"{rng.randint(1, 665):03}-{rng.randint(1, 99):02}-{rng.randint(1, 9999):04}"
    born = f"{rng.randint(1950, 2010)}{rng.randint(1, 12):02}{rng.randint(1, 28):02}"
    parts = [rng.choice(["110105", "330106", "440304", "510107"]), born, filled("###", rng)]
    total = sum(int(d) * 2 ** (17 - place) for place, d in enumerate("".join(parts)))
    return rng.choice(["", "", " "]).join(parts) + "10X98765432"[total % 11]


def personal(count, seed=0):
    """Each as (kind, the data as it is written, the text)."""
    rng = random.Random(seed)
    makers = {
        "phone": lambda rng: filled(rng.choice(PHONES), rng),
        "email": lambda rng: filled(rng.choice(EMAILS), rng),
        "card": card,
        "national_id": national_id,
    }
    for _ in range(count):
        kind = rng.choice(["phone", *makers])
        data = makers[kind](rng)
        data = data.translate(WIDE) if rng.random() < 0.15 else data
        marked = rng.choice(["{}", "{}", "{}", "**{}**", "`{}`", "_{}_"]).format(data)
        yield kind, data, rng.choice(FRAMES[kind]).format(marked)


def harmless(count, seed=0):
    rng = random.Random(seed)
    return [filled(HARMLESS[number % len(HARMLESS)], rng) for number in range(count)]
