import json
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import yaml

from pytest_agentgate.cli.main import main


@pytest.fixture
def simulate():
    """Rows for buckets with these multipliers, which apply from day `start` on."""

    def rows(*effects, items=200, days=10, start=1, paired=False, tail=0.5, noise=0.2, seed=1):
        random = np.random.default_rng(seed)
        counts = items if isinstance(items, tuple) else (items,) * 3
        shared, frames = random.lognormal(3, tail, counts[0]), []
        buckets = ("control", "treatment", "stability")
        for bucket, effect, count in zip(buckets, effects, counts, strict=False):
            size = shared if paired else random.lognormal(3, tail, count)
            gmv = size * random.lognormal(0, noise, (days, count))
            gmv[start - 1 :] *= effect
            day, item = np.indices(gmv.shape).reshape(2, -1)
            names = [f"{'i' if paired else bucket[0]}{n}" for n in item]
            columns = {"day": day + 1, "bucket": bucket, "item": names, "gmv": gmv.ravel().round(2)}
            frames.append(pl.DataFrame(columns))
        return pl.concat(frames)

    return rows


@pytest.fixture
def agentgate(tmp_path, capsys, monkeypatch):
    """Runs a command on a frame, a CSV text or a path, in a folder of its own."""
    monkeypatch.chdir(tmp_path)

    def run(command, data, *words, plan=None, metric="gmv", text=False):
        if isinstance(data, pl.DataFrame):
            data = data.write_csv()
        if isinstance(data, str):
            (tmp_path / "export.csv").write_text(data, encoding="utf-8")
            data = "export.csv"
        words = [command, str(data), "--metric", metric, *words, *([] if text else ["--json"])]
        if plan is not None:
            (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan))
            words += ["--plan", "plan.yaml"]
        status = main(words)
        out, error = capsys.readouterr()
        document = json.loads(out) if out and not text else {}
        return SimpleNamespace(status=status, out=out, error=error, **document)

    return run
