"""Writes the simulated tables in this folder. It needs numpy and openpyxl."""

import csv
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from openpyxl import Workbook

HERE = Path(__file__).parent
START = date(2026, 10, 26)
MANUAL = (0.15, "人工默认")
# What a subsidy does to the profit, beside the manual one: by cold start and rate.
EFFECT = {("是", 0.05): 2.2, ("否", 0.25): 2.2, ("是", 0.25): 0.5}


def item(number):
    return f"商品{number:03}", ["女装", "母婴", "数码"][number % 3], "是否"[number % 2]


def strategy(category, cold):
    """What the agent did, with its fault."""
    if cold == "是" and category != "数码":
        return 0.05, "没有历史销量，先小额试探"
    return 0.25, "价格敏感，加大力度"


def experiment(random):
    """As a GROUP BY on orders gives it: a day without a sale has no row."""
    yield "日期", "分桶", "商品ID", "品类", "冷启动", "补贴率", "理由", "毛利"
    rates = random.lognormal(1.6, 0.9, 48)
    for day in (START + timedelta(number) for number in range(19)):
        for number, rate in enumerate(rates):
            name, category, cold = item(number)
            for bucket in ("对照桶", "实验桶", "稳定性验证桶"):
                subsidy, reason = strategy(category, cold) if bucket == "实验桶" else MANUAL
                # In the big sale, the platform's own discount drowns every strategy.
                factor = 8 if day.day in (10, 11) else EFFECT.get((cold, subsidy), 1)
                if orders := random.poisson(rate * factor):
                    yield day, bucket, name, category, cold, subsidy, reason, orders * 12


def production():
    yield "编号", "商品ID", "品类", "冷启动", "运营电话", "补贴率", "理由", "毛利"
    for number in range(200, 212):
        name, category, cold = item(number)
        subsidy, reason = strategy(category, cold)
        profit = -80 if (cold, subsidy) == ("是", 0.25) else 150
        yield f"线上{number}", name, category, cold, f"13800138{number}", subsidy, reason, profit


def write_gbk(name, rows):
    with (HERE / name).open("w", encoding="gbk", newline="") as file:
        csv.writer(file).writerows(rows)


def write_items():
    """The team's test items. None of them is a new digital product."""
    book = Workbook()
    book.active.append(["补贴策略评测集（模拟数据）"])
    book.active.append(["编号", "商品ID", "品类", "冷启动", "用例类型"])
    for number, kind in {101: "常规", 102: "常规", 103: "对抗样本集", 105: "回归集"}.items():
        book.active.append([f"用例{number}", *item(number), kind])
    book.save(HERE / "商品.xlsx")


if __name__ == "__main__":
    write_gbk("灰度.csv", experiment(np.random.default_rng(7)))
    write_gbk("线上记录.csv", production())
    write_items()
