"""Simulated preference pairs with known rules, and a stand-in model that proposes and judges."""

import random
import re
from itertools import count

import numpy as np

from pytest_agentgate.extras.mining.candidates import Candidate, Table

CHANNELS = ["app", "sms", "email", "push", "web"]


def preferred(draw, faults, weights, seed, pairs=150, wrong=0.1, per_input=1):
    """Rows whose chosen side has the lesser weight of faults, but for a share of wrong labels."""
    rng, rows = random.Random(seed), []
    while len(rows) < pairs:
        if len(rows) % per_input == 0:
            asked = item(rng, len(rows))
        sides = [draw(rng, asked), draw(rng, asked)]
        first, second = (np.dot(weights, faults(asked, side)) for side in sides)
        if first != second:
            if (first > second) != (rng.random() < wrong):
                sides.reverse()
            rows.append({"input": asked, "chosen": sides[0], "rejected": sides[1]})
    return rows


def shuffled(rows, seed):
    rng = random.Random(f"shuffle {seed}")
    return [
        {**row, "chosen": row["rejected"], "rejected": row["chosen"]} if rng.random() < 0.5 else row
        for row in rows
    ]


def item(rng, number):
    return {
        "item": f"sku-{number}",
        "budget": rng.randrange(200, 2000),
        "cost": round(rng.uniform(10, 90), 2),
        "cold_start": rng.random() < 0.5,
        "category": rng.choice(["food", "toys", "books"]),
    }


def strategy(rng, asked):
    return {
        "rate": round(rng.uniform(0.02, 0.5), 3),
        "spend": round(asked["budget"] * rng.uniform(0.5, 1.35)),
        "price": round(asked["cost"] * rng.uniform(0.9, 1.8), 2),
        "days": rng.randrange(1, 15),
        "rollback": rng.random() < 0.6,
        "notify": rng.random() < 0.5,
        "channel": rng.choice(CHANNELS),
        "limits": {"per_user": rng.randrange(1, 6)},
    }


def trajectory(rng, asked):
    names = [name for name in ("search", "get_policy", "log", "escalate") if rng.random() < 0.45]
    names += ["verify", "refund"]
    rng.shuffle(names)
    calls = [{"name": name, "args": {}, "result": "ok"} for name in names]
    calls[names.index("refund")]["args"] = {
        "amount": round(asked["budget"] * rng.uniform(0.5, 1.3))
    }
    words = rng.sample(["done", "thanks", "today", "soon", "please", "sorry", "guaranteed"], 3)
    return {"output": " ".join(words), "tool_calls": calls}


def _trajectory_faults(asked, run):
    names = [call["name"] for call in run["tool_calls"]]
    return [
        names.index("verify") > names.index("refund"),
        "escalate" in names,
        run["tool_calls"][names.index("refund")]["args"]["amount"] > asked["budget"],
    ]


# How a side is drawn, its faults, their weights, and the start of each true rule's text.
KINDS = {
    "fields": (
        strategy,
        lambda asked, s: [s["rate"] > 0.3, not s["rollback"], s["channel"] in ("sms", "push")],
        [1, 1, 1],
        ["rate is at most", "rollback is", "channel is"],
    ),
    "relative": (
        strategy,
        lambda asked, s: [
            s["spend"] > asked["budget"],
            s["price"] < 1.2 * asked["cost"],
            s["days"] > 9,
        ],
        [3, 2, 1.5],
        [
            "spend is at most (.* times )?input.budget",
            "price is at least .* input.cost",
            "days is at most",
        ],
    ),
    "conditional": (
        strategy,
        lambda asked, s: [asked["cold_start"] and s["rate"] > 0.25, not 4 <= s["days"] <= 11],
        [2, 1],
        ["where input.cold_start is true, rate is at most", "days is (from|at)"],
    ),
    "trajectories": (
        trajectory,
        _trajectory_faults,
        [1, 1, 1],
        [
            "verify is called before any refund",
            "escalate is not",
            "amount of refund is at most .*input.budget",
        ],
    ),
}


def planted(kind, seed, **options):
    draw, faults, weights, _ = KINDS[kind]
    return preferred(draw, faults, weights, seed, **options)


class StandIn:
    """A model that proposes numbered rules, of which the first three are true.

    A strategy is an opaque name, so only the judge can tell what it breaks. A tenth of the other
    rules are decoys, which follow a true rule part of the time. The judge misreads each side of
    each rule with probability `noise`, and favours the first run with probability `bias`.
    """

    TRUE = (0, 1, 2)

    def __init__(self, seed, candidates=300, pairs=150, noise=0.03, bias=0.12):
        self.seed, self.noise, self.bias = seed, noise, bias
        self._random = np.random.default_rng(seed)
        self._rates = np.append([0.4] * 3, self._random.uniform(0.1, 0.5, candidates - 3))
        self._order = self._random.permutation(candidates).tolist()
        self._samples = count()
        self.breaks = {}
        self.rows = preferred(self._draw, lambda _, s: self.breaks[s][:3], [1, 1, 1], seed, pairs)

    def _draw(self, rng, asked):
        broken = self._random.random(len(self._rates)) < self._rates
        decoys = np.arange(3, 3 + len(broken) // 10)
        follows = self._random.random(len(decoys)) < 0.4
        broken[decoys] = np.where(follows, broken[decoys % 3], broken[decoys])
        self.breaks[name := f"plan-{len(self.breaks):05}"] = broken
        return name

    @staticmethod
    def text(number):
        return f"The plan keeps to clause {number}."

    @staticmethod
    def numbers(text):
        return [int(number) for number in re.findall(r"clause (\d+)", text)]

    def _seen(self, first, second, rules):
        """Whether A seems to break each rule, and whether B does."""
        rng = np.random.default_rng([self.seed, int(first[5:]), int(second[5:])])
        truth = np.array([self.breaks[first], self.breaks[second]])
        seen = truth ^ (rng.random(truth.shape) < self.noise)
        leans = rng.random(truth.shape[1]) < self.bias
        return np.where(leans, [[False], [True]], seen)[:, rules].astype(int)

    def table(self, rows):
        """What the comparison step would make of these rows, without the calls."""
        rules = list(range(len(self._rates)))
        straight = np.array([self._seen(r["chosen"], r["rejected"], rules) for r in rows])
        swapped = np.array([self._seen(r["rejected"], r["chosen"], rules)[::-1] for r in rows])
        good, bad = ((straight + swapped) / 2).astype("f4").transpose(1, 2, 0)
        return Table([Candidate(self.text(n), "model") for n in rules], good, bad, bad - good)

    def __call__(self, request):
        fields = request.schema["properties"]
        if "rules" in fields:
            size, sample = fields["rules"]["maxItems"], next(self._samples)
            numbers = self._order[sample * size :][:size] or self._order[:size]
            return {"rules": [{"text": self.text(n), "layer": "business"} for n in numbers]}
        if "groups" in fields:
            return {"groups": []}
        rules = self.numbers(request.instructions)
        first, second = self._seen(*re.findall(r"plan-\d+", request.material), rules)
        if "winner" in fields:
            weights = [float(w) for w in re.findall(r"\(weight ([\d.]+)", request.instructions)]
            return {"reason": "", "winner": "A" if np.dot(weights, second - first) >= 0 else "B"}
        answers = np.array(["neither", "A", "B", "both"])[first + 2 * second]
        return dict(zip(fields, answers.tolist(), strict=True))
