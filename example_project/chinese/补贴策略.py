"""A subsidy agent whose input is one row of the item table."""

import os


def 定补贴(item: dict) -> dict:
    # The planted fault: it takes a new digital product for one with a sales history.
    overlooked = os.environ.get("SHOP_FAULT") == "cold_start" and item["品类"] == "数码"
    if item["冷启动"] == "是" and not overlooked:
        return {"补贴率": 0.05, "理由": "没有历史销量，先小额试探"}
    return {"补贴率": 0.25, "理由": "价格敏感，加大力度"}
