"""Runs the real promptfoo and the gate on the same configurations, and compares every case.

    python benchmarks/promptfoo_parity.py PATH/TO/node_modules/.bin/promptfoo

The providers are `echo` and a Python file, so no model is called. The gate's suite is the one
that `agentgate init --from` writes. Exits 1 if a case differs, other than by `NO_ANSWERS`.
"""

import csv
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import yaml

from pytest_agentgate.inputs.dataset import DatasetSpec, load_cases

ANSWERS = [
    *["Paris", "paris", " Paris ", "Paris is the capital.", "It is **Par**is", "Parts", "Lyon"],
    *["Paris, Lyon and Nice", "Ｐａｒｉｓ", "巴黎是首都。", "ÉCOLE", "two\nlines", "a\u00a0b"],
    *["42", "42.0", "19.9", "٤٢", "true", "null", "NaN", '"Paris"', "[1, 2]", "I’m sorry"],
    *['{"city": "Paris", "n": 1}', '{"n":1.0,"city":"Paris"}', '{"city": 7}', "{}"],
    *['Sure: {"city": "Paris"} and {"n": 2}', '```json\n{"a": {"city": "Paris"}}\n```'],
    *["{city: Paris}", '{"city": "Paris"', "a {b} c", "ORD-123456", "one two three four"],
]
# The gate calls these no answer at all, where promptfoo may let them pass.
NO_ANSWERS = ("null", "{}")
SCHEMA = {"type": "object", "required": ["city"], "properties": {"city": {"type": "string"}}}


def check(kind, value=None, **more):
    return {"type": kind} | ({} if value is None else {"value": value}) | more


# Each is run as it is and with `not-`, on every answer.
ASSERTIONS = {
    "equals": ["Paris", 42, 19.90, {"city": "Paris", "n": 1}, [1, 2], "{{ city }}"],
    "contains": ["Paris", 42, "I'm", "首都", "{{ city | lower }}"],
    "icontains": ["PARIS", "école"],
    "contains-all": [["Paris", "Lyon"], "Paris, Nice", ["{{city}}", "capital"]],
    "contains-any": [["Lyon", "capital"], '"Paris, Lyon", sorry'],
    "icontains-all": [["PARIS", "lyon"]],
    "icontains-any": [["LYON", "SORRY"], "nice,two"],
    "regex": [
        r"^\d+$",
        r"^two$",
        r"(?<id>ORD-\d{6})",
        r"a\sb",
        r"^\w+$",
        r"o.l",
        r"[\s,]L",
        "o[^]l",
    ],
    "starts-with": ["Paris", "{"],
    "is-json": [None, SCHEMA, "file://schema.json", "type: array"],
    "contains-json": [None, SCHEMA],
    "levenshtein": ["Paris"],
    "word-count": [1, "4", {"min": 2, "max": 4}, {"max": 2}],
}
MIXED = [check("contains", "Paris"), check("icontains", "capital", weight=2), check("is-json")]
CELLS = [
    *["Paris", "42", "icontains:paris", "not-contains: Paris", "contains-any:Lyon,capital"],
    *['contains-all:"Paris, Lyon",Nice', "is-json", "contains-json", r"regex:^\d+$"],
    *["starts-with:Par", "levenshtein(1):Paris", "levenshtein:Paris", "word-count:1"],
    *['{"city": 7}', "Sure: no", "latency(60000)"],
]


def on_every_answer(*tests):
    return [{**test, "vars": {"answer": a, "city": "Paris"}} for test in tests for a in ANSWERS]


def configurations():
    """By name: what is added to a configuration whose prompt is the answer, and other files."""
    for kind, values in ASSERTIONS.items():
        both = [check(prefix + kind, value) for value in values for prefix in ("", "not-")]
        yield kind, {"tests": on_every_answer(*({"assert": [each]} for each in both))}, {}
    for name, tests in {
        "distance": [{"assert": [check("levenshtein", "Paris", threshold=n)]} for n in (0, 1)],
        "latency": [{"assert": [check(t, threshold=60000)]} for t in ("latency", "not-latency")],
        "several": [{"assert": MIXED[:2]}],
        "no-weight": [{"assert": [MIXED[0], check("is-json", weight=0)]}],
        "threshold": [{"assert": MIXED, "threshold": t} for t in (0, 0.25, 0.5, 0.75)],
        "assert-set": [
            {"assert": [{"type": "assert-set", "assert": MIXED, **options}, check("regex", "a")]}
            | outer
            for options in ({}, {"threshold": 0.5})
            for outer in ({}, {"threshold": 0.6})
        ],
        "prefix": [
            {"options": {"prefix": "<", "suffix": ">"}, "assert": [check("equals", "<42>")]}
        ],
    }.items():
        yield name, {"tests": on_every_answer(*tests)}, {}
    paris = {"assert": [check("icontains", "paris")]}
    unless = {"assert": [check("regex", "a")], "options": {"disableDefaultAsserts": True}}
    yield "default", {"defaultTest": paris, "tests": on_every_answer({}, unless)}, {}
    yield "expansion", {"tests": [paris | {"vars": {"answer": ANSWERS, "city": ["a", "b"]}}]}, {}
    prompts = {"prompts": "file://prompts.txt", "tests": on_every_answer(paris)}
    yield "prompts", prompts, {"prompts.txt": "{{answer}}\n---\n{{city}}: {{answer}}\n"}
    listed = {"tests.yaml": yaml.safe_dump(on_every_answer(paris))}
    yield "list-file", {"tests": ["file://tests.yaml"]}, listed
    shared = [{"vars": {"answer": answer}} for answer in ANSWERS]
    yield "scenarios", {"scenarios": [{"config": shared, "tests": [paris]}]}, {}
    referring = on_every_answer({"assert": [{"$ref": "#/assertionTemplates/city"}]})
    yield "templates", {"assertionTemplates": {"city": MIXED[0]}, "tests": referring}, {}
    provider = "def call_api(prompt, options, context):\n    return {'output': prompt.title()}\n"
    python = {"providers": ["file://bot.py"], "tests": on_every_answer({"assert": MIXED[:1]})}
    yield "python", python, {"bot.py": provider}
    table = [["answer", "__expected"], *([a, cell] for cell in CELLS for a in ANSWERS)]
    yield "csv", {"tests": "file://tests.csv"}, {"tests.csv": table}
    table = [["answer", "__expected1", "__expected2", "__threshold"]]
    table += [[a, "icontains:paris", "is-json", t] for t in ("", "0.5") for a in ANSWERS]
    yield "csv-columns", {"tests": "file://tests.csv"}, {"tests.csv": table}


@contextmanager
def offline(home):
    """promptfoo reports that telemetry is off, so its proxy is a local port that refuses."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        off = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
        yield (
            {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
            | {f"PROMPTFOO_DISABLE_{name}": "1" for name in off}
            | {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "PROMPTFOO_CONFIG_DIR": str(home)}
        )


def run(command, folder, environment, result):
    ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if not (folder / result).exists():
        sys.exit(
            f"{command} failed in {folder.name}:\n{ended.stdout[-3000:]}{ended.stderr[-3000:]}"
        )
    return (folder / result).read_text("utf-8")


def compare(promptfoo, folder, environment):
    """The number of cases, how many passed, and those on which the two differ."""
    command = [promptfoo, "eval", "--no-cache", "--no-table", "--no-write", "-o", "theirs.json"]
    results = json.loads(run(command, folder, environment, "theirs.json"))["results"]["results"]
    results.sort(key=lambda each: (each["testIdx"], each["promptIdx"]))
    init = [sys.executable, "-m", "pytest_agentgate", "init", "--from", "promptfooconfig.yaml"]
    run(init, folder, environment, "gate_promptfoo.yaml")
    gate = [sys.executable, "-m", "pytest", "--agent-gate", "--gate-out=out", "--tb=no", "-q"]
    lines = run(gate, folder, environment, "out/cases.jsonl").split("\n")
    decisions = {case["id"]: case["decision"] for case in map(json.loads, filter(None, lines))}
    cases = load_cases(DatasetSpec(source="promptfooconfig.yaml"), folder)
    differing = [
        (case.input, case.get("soft_gate"), theirs["success"], decisions[case.id])
        for case, theirs in zip(cases, results, strict=True)
        if decisions[case.id] != ("pass" if theirs["success"] else "fail")
        and not (case.input in NO_ANSWERS and decisions[case.id] == "error")
    ]
    return len(cases), sum(each["success"] for each in results), differing


def main(promptfoo, *only):
    totals = Counter()
    with tempfile.TemporaryDirectory() as root, offline(Path(root, "home")) as environment:
        for name, config, files in configurations():
            if only and name not in only:
                continue
            folder = Path(root, name)
            folder.mkdir()
            config = {"prompts": ["{{answer}}"], "providers": ["echo"]} | config
            files |= {"promptfooconfig.yaml": json.dumps(config), "schema.json": json.dumps(SCHEMA)}
            for file, content in files.items():
                with (folder / file).open("w", encoding="utf-8", newline="") as out:
                    if isinstance(content, str):
                        out.write(content)
                    else:
                        csv.writer(out).writerows(content)
            cases, passed, differing = compare(promptfoo, folder, environment)
            totals.update(configurations=1, cases=cases, passed=passed, differ=len(differing))
            print(f"{name}: {cases} cases, {passed} pass, {len(differing)} differ", flush=True)
            for difference in differing[:8]:
                print("   ", difference)
    print(dict(totals))
    return bool(totals["differ"])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
