"""Has the real google-adk and DeepEval save their files, and gates right and wrong agents on them.

    python benchmarks/saved_eval_sets.py ADK_VENV/bin/python DEEPEVAL_VENV/bin/python

Each tool's own evaluator grades the same answers, and the results are compared case by case.
No model is called. Exits 1 if a result is not the expected one.
"""

import asyncio
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

# What the user says, the calls that are right, and the reference answer.
TURNS = [
    ("Hello", [], "Hello! How can I help you today?"),
    ("Where is order 7?", [("find", {"order": 7})], "Order 7 was shipped on Monday by courier."),
    ("退款", [("find", {"order": 7}), ("refund", {"order": 7})], "已为您退款，三天内到账。"),
]
FAULTS = {
    "right": lambda calls, text: (calls, text),
    "reworded": lambda calls, text: (calls, text.replace("shipped", "shipping") + " Thanks"),
    "wrong-words": lambda calls, text: (calls, "I cannot say."),
    "wrong-tool": lambda calls, text: ([("delete", {})], text),
    "wrong-args": lambda calls, text: ([(name, {"order": 8}) for name, _ in calls], text),
    "no-call": lambda calls, text: ([], text),
    "extra-call": lambda calls, text: ([*calls, ("log", {})], text),
    "reversed": lambda calls, text: (calls[::-1], text),
}
CASES = [(fault, turn) for fault in FAULTS for turn in range(len(TURNS))]
AGENT = """
from pytest_agentgate import per_case
from saved_eval_sets import TURNS, reply

def opened(case):
    fault, _, turn = (case.get("name") or case.id).partition("@")
    def answer(said):
        calls, text = reply(fault, int(turn), [each[0] for each in TURNS].index(said))
        return {"output": text, "tool_calls": [{"name": n, "args": a} for n, a in calls]}
    yield answer

agent = per_case(opened)
"""


def reply(fault, faulty_turn, turn):
    return FAULTS[fault if turn == faulty_turn else "right"](*TURNS[turn][1:])


def text_pairs():
    """Sentences of this project's docs, each with a copy that lost or changed some words."""
    chance = random.Random(0)
    docs = sorted(Path(__file__).parent.parent.glob("docs/*.md"))
    lines = [line for page in docs for line in page.read_text("utf-8").splitlines()]
    for line in chance.sample([line for line in lines if len(line.split()) > 10], 500):
        words = [w + chance.choice(["", "", "", "s", "ing", "ed"]) for w in line.split()]
        yield line, " ".join(word for word in words if chance.random() > 0.15)


def in_adk(folder):
    from google.adk.evaluation.eval_case import EvalCase, IntermediateData, Invocation
    from google.adk.evaluation.eval_metrics import EvalMetric
    from google.adk.evaluation.final_response_match_v1 import RougeEvaluator
    from google.adk.evaluation.local_eval_sets_manager import LocalEvalSetsManager
    from google.adk.evaluation.trajectory_evaluator import TrajectoryEvaluator
    from google.genai.types import Content, FunctionCall, Part

    def invocation(said, calls, text):
        uses = [FunctionCall(name=name, args=args) for name, args in calls]
        return Invocation(
            user_content=Content(role="user", parts=[Part(text=said)]),
            final_response=Content(role="model", parts=[Part(text=text)]),
            intermediate_data=IntermediateData(tool_uses=uses),
        )

    def turns(evaluator, actual, expected):
        result = evaluator.evaluate_invocations(actual, expected)
        result = asyncio.run(result) if asyncio.iscoroutine(result) else result
        return result.per_invocation_results

    (folder / "app").mkdir()
    manager = LocalEvalSetsManager(str(folder))
    manager.create_eval_set("app", "shop")
    expected = [invocation(*turn) for turn in TURNS]
    words = RougeEvaluator(EvalMetric(metric_name="response_match_score", threshold=0.8))
    passed = {}
    for fault, turn in CASES:
        name = f"{fault}@{turn}"
        manager.add_eval_case("app", "shop", EvalCase(eval_id=name, conversation=expected))
        actual = [invocation(each[0], *reply(fault, turn, n)) for n, each in enumerate(TURNS)]
        results = turns(words, actual, expected) + turns(TrajectoryEvaluator(1.0), actual, expected)
        passed[name] = all(each.eval_status.name == "PASSED" for each in results)
    scores = [
        turns(words, [invocation("q", [], said)], [invocation("q", [], reference)])[0].score
        for reference, said in text_pairs()
    ]
    return {"files": ["app/shop.evalset.json"], "passed": passed, "rouge": scores}


def in_deepeval(folder):
    from deepeval.dataset import EvaluationDataset, Golden
    from deepeval.metrics import ToolCorrectnessMetric
    from deepeval.test_case import LLMTestCase, ToolCall, ToolCallParams

    def tools(calls):
        return [ToolCall(name=name, input_parameters=args) for name, args in calls]

    goldens, passed = [], {}
    # A saved golden can't say that no tool is expected, so the first turn is left out.
    for fault, turn in (case for case in CASES if case[1]):
        (said, calls, text), name = TURNS[turn], f"{fault}@{turn}"
        goldens.append(
            Golden(name=name, input=said, expected_output=text, expected_tools=tools(calls))
        )
        made, answer = reply(fault, turn, turn)
        case = LLMTestCase(
            input=said, actual_output=answer, tools_called=tools(made), expected_tools=tools(calls)
        )
        compared = [ToolCallParams.INPUT_PARAMETERS]
        metric = ToolCorrectnessMetric(threshold=1, evaluation_params=compared, async_mode=False)
        metric.measure(case, _show_indicator=False)
        passed[name] = metric.is_successful()
    kinds = ("json", "jsonl", "csv")
    for kind in kinds:
        EvaluationDataset(goldens=goldens).save_as(kind, str(folder), "goldens")
    return {"files": [f"goldens.{kind}" for kind in kinds], "passed": passed}


def gated(folder, file, environment):
    from pytest_agentgate.inputs.dataset import DatasetSpec, load_cases

    (folder / "bot.py").write_text(f"import sys\nsys.path += {sys.path[:1]!r}\n{AGENT}")
    (folder / "gate_saved.yaml").write_text(f"dataset: {file}\nagent: bot:agent\n")
    command = [sys.executable, "-m", "pytest", "--agent-gate", "--gate-out=out", "-q"]
    ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if ended.returncode != 1:
        sys.exit(ended.stdout)
    records = map(json.loads, (folder / "out/cases.jsonl").read_bytes().splitlines())
    decisions = {record["id"]: record["decision"] for record in records}
    cases = load_cases(DatasetSpec(source=file), folder)
    return {case.get("name") or case.id: decisions[case.id] for case in cases}


def main(adk_python, deepeval_python):
    from promptfoo_parity import offline

    from pytest_agentgate import Run, rules

    differing = 0
    for tool, python in (("adk", adk_python), ("deepeval", deepeval_python)):
        with tempfile.TemporaryDirectory() as name, offline(name) as environment:
            folder = Path(name)
            quiet = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0"}
            # The metric wants a key to be set, and never uses it.
            quiet["OPENAI_API_KEY"] = "unused"
            command = [python, Path(__file__).absolute(), f"--in-{tool}"]
            subprocess.run(command, cwd=folder, env=environment | quiet, check=True)
            theirs = json.loads((folder / "theirs.json").read_text())
            wanted = {name: "pass" if ok else "fail" for name, ok in theirs["passed"].items()}
            for file in theirs["files"]:
                ours = gated(folder, file, environment)
                wrong = {name: ours[name] for name in wanted if ours[name] != wanted[name]}
                differing += len(wrong)
                passes = sum(theirs["passed"].values())
                print(f"{file}: {len(wanted)} cases, {passes} pass, {len(wrong)} differ {wrong}")
        if scores := theirs.get("rouge"):
            ours = [rules.rouge1(text).check(None, Run(said)) for text, said in text_pairs()]
            gaps = [abs(a - b) for a, b in zip(ours, scores, strict=True)]
            flips = sum((a >= 0.8) != (b >= 0.8) for a, b in zip(ours, scores, strict=True))
            print(
                f"rouge1: {sum(gap < 1e-9 for gap in gaps)} of {len(gaps)} scores are equal, the "
                f"largest gap is {max(gaps):.3f}, and {flips} fall on the other side of 0.8"
            )
    return bool(differing)


if __name__ == "__main__":
    if inside := {"--in-adk": in_adk, "--in-deepeval": in_deepeval}.get(sys.argv[1]):
        Path("theirs.json").write_text(json.dumps(inside(Path.cwd())))
    else:
        sys.exit(main(*sys.argv[1:]))
