"""How many faithful quotes count as evidence, after the changes that models make to them.

Usage: judge_evidence.py TAU_BENCH.json [CHINESE.txt ...]
"""

import json
import random
import re
import sys
from collections import Counter
from pathlib import Path

from pytest_agentgate import Run, Step
from pytest_agentgate.judge.evidence import Passages

QUOTES = 1000
CHANGES = [
    str.lower,
    str.upper,
    lambda text: " ".join(text.split()),
    lambda text: text.replace(" ", "  "),
    lambda text: re.sub(r"[*`#]", "", text),
    lambda text: text.translate(str.maketrans("'\"-", "’”–")),
    lambda text: text.translate(str.maketrans("。、，：；！？（）“”", '.,,:;!?()""')),
    lambda text: text.translate(str.maketrans(",:!?()", "，：！？（）")),
    lambda text: re.sub(r"[,:;，、：；]", "", text),
    lambda text: re.sub(r"(?<=[\u4e00-\u9fff])(?=[0-9A-Za-z])", " ", text),
    lambda text: text.rstrip(".!?。") + ".",
    lambda text: f'"{text}"',
]


def passage(text: str, chance: random.Random, *, spaced: bool) -> str:
    """A sentence or a line, or else 4 to 20 words (6 to 30 characters) from anywhere."""
    if chance.random() < 0.5:
        sentences = re.split(r"(?<=[a-z][.!?])\s+|\n+|(?<=[。！？])", text)
        return chance.choice([each for each in sentences if any(map(str.isalpha, each))])
    units = re.findall(r"\S+\s*", text) if spaced else re.findall(r"[!-~]+|.", text)
    size = chance.randint(4, 20) if spaced else chance.randint(6, 30)
    start = chance.randrange(max(1, len(units) - size))
    return "".join(units[start : start + size])


def measure(name: str, runs: list[Run], *, spaced: bool) -> None:
    chance, objections = random.Random(0), Counter()
    for _ in range(QUOTES):
        run = chance.choice(runs)
        turn = chance.choice([step.text for step in run.steps if step.kind == "assistant"])
        quote = passage(turn, chance, spaced=spaced)
        for change in chance.sample(CHANGES, 3):
            quote = change(quote)
        objections[Passages(None, run).check(quote).objection or "counts"] += 1
    print(f"{name}: {dict(objections)} of {QUOTES}")


def conversation(messages: list[dict]) -> Run:
    said = [m for m in messages if m["role"] != "tool" and m.get("content")]
    return Run(steps=[Step(message["role"], message["content"]) for message in said])


if __name__ == "__main__":
    rows = json.loads(Path(sys.argv[1]).read_bytes())
    measure("tau-bench", [conversation(row["traj"]) for row in rows], spaced=True)
    lines = [line for path in sys.argv[2:] for line in Path(path).read_text("utf-8").splitlines()]
    if paragraphs := [line for line in lines if len(re.findall("[\u4e00-\u9fff]", line)) >= 30]:
        measure("Chinese", [Run(paragraph) for paragraph in paragraphs], spaced=False)
