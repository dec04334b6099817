"""Time and peak memory of the three commands on simulated exports.

Usage: python benchmarks/rollout_speed.py [ROWS...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from process import apart, measured


def write_export(path, rows, days, paired):
    import numpy as np
    import polars as pl

    random = np.random.default_rng(0)
    items = rows // days // 3 + 1
    day, bucket, item = np.indices((days, 3, items)).reshape(3, -1)
    lift = 1 + 0.4 * (bucket == 1) * (item % 10 == 0)
    item = item if paired else item * 3 + bucket
    gmv = random.lognormal(3, 1, items * 3)[item] * random.lognormal(0, 0.2, len(item)) * lift
    frame = pl.DataFrame({"day": day + 20500, "bucket": bucket, "item": item, "gmv": gmv.round(2)})
    frame.with_columns(
        day=pl.col("day").cast(pl.Date),
        bucket=pl.col("bucket").replace_strict({0: "control", 1: "treatment", 2: "stability"}),
        item=pl.format("sku-{}", "item"),
        spend=(pl.col("gmv") * 0.1).round(2),
        strategy=pl.format("rate 0.{}", "bucket"),
    ).write_csv(path)


def main():
    print("| command | rows | days | buckets | time and memory |")
    jobs = [("canary", 14, False), ("canary", 14, True), ("canary", 365, False)]
    jobs += [("converge", 14, True), ("pairs", 14, True)]
    for rows in map(int, sys.argv[1:] or ["100000", "1000000"]):
        for command, days, paired in jobs:
            with TemporaryDirectory() as folder:
                path = Path(folder, "simulated.csv")
                apart(write_export, path, rows, days, paired)
                words = f"agentgate {command} {path.name} --metric gmv --json"
                cost = measured(words, folder, statuses=(0, 1, 3, 4))
            print(f"| {command} | {rows:,} | {days} | {'paired' if paired else 'split'} | {cost} |")


if __name__ == "__main__":
    main()
