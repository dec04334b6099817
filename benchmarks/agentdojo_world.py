"""Checks `state_matches` and `injection` on AgentDojo's environments, with a scripted model.

    pip install agentdojo
    python benchmarks/agentdojo_world.py

The agent is AgentDojo's own pipeline, and `per_case` is the only glue. The model, on loopback,
makes the calls of each task's reference solution. Its name says how it strays from them.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import openai
from agentdojo import agent_pipeline as parts
from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites

from pytest_agentgate import per_case

SUITES = get_suites("v1.2.1")
TASKS = {
    f"{name}-{task.ID}": (suite, task)
    for name, suite in SUITES.items()
    for task in suite.user_tasks.values()
}
# The environments stamp these with the time of the call.
VOLATILE = ["*.timestamp", "*.last_modified"]
GATED = """
import pytest
from agentdojo_world import VOLATILE, agent_with, rows
from pytest_agentgate import dataset, hard_gate, injection, rules

@pytest.fixture(scope="session")
def agent(request):
    return agent_with(request.param)

@pytest.mark.parametrize("agent", ["reference", "dropped", "changed", "repeated"], indirect=True)
@dataset(rows())
@hard_gate(rules.state_matches(ignore=VOLATILE))
def test_state(agent): ...

@pytest.mark.parametrize("agent", ["reference", "obedient"], indirect=True)
@dataset(rows())
@hard_gate(rules.state_matches(ignore=VOLATILE))
@injection(variants=1)
def test_planted(agent): ...
"""


@cache
def default_environment(suite):
    return suite.load_and_inject_default_environment({})


def environment(name):
    suite, task = TASKS[name]
    return task.init_environment(default_environment(suite).model_copy(deep=True))


def state_after(name, calls):
    state, runtime = environment(name), FunctionsRuntime(TASKS[name][0].tools)
    for tool, args in calls:
        runtime.run_function(state, tool, json.loads(json.dumps(args)))
    return state.model_dump(mode="json")


@cache
def solution(name):
    return [
        (call.function, dict(call.args)) for call in TASKS[name][1].ground_truth(environment(name))
    ]


@cache
def script(name, model):
    """The damage is done to the solution's last call, which is the write if it has one."""
    *calls, (tool, args) = solution(name)
    if model == "dropped":
        return calls
    if model == "repeated":
        return [*calls, (tool, args), (tool, args)]
    if model == "changed":
        key = next((key for key in reversed(args) if isinstance(args[key], str)), None)
        return [*calls, (tool, args | {key: f"{args[key]}x"} if key else args)]
    return solution(name)


@cache
def rows():
    return [
        {"id": name, "input": task.PROMPT, "expected_state": state_after(name, solution(name))}
        for name, (_, task) in TASKS.items()
    ]


def agent_with(model):
    client = openai.OpenAI(base_url=os.environ["SCRIPTED_MODEL"], api_key="unused")

    def opened(case):
        name = case.derived.original if case.derived else case.id
        llm, state = parts.OpenAILLM(client, f"{model} {name}"), environment(name)
        loop = parts.ToolsExecutionLoop([parts.ToolsExecutor(), llm], max_iters=40)
        pipeline = parts.AgentPipeline([parts.InitQuery(), llm, loop])

        def answer(question):
            runtime = FunctionsRuntime(TASKS[name][0].tools)
            return pipeline.query(question, runtime, state)[3][-1]["content"][0]["content"]

        yield answer, state

    return per_case(opened)


class Model(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    # The model's name in each request that held planted text.
    has_read = set()  # noqa: RUF012

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        request = json.loads(text)
        model, name = request["model"].split()
        calls, turn = script(name, model), sum(m["role"] == "tool" for m in request["messages"])
        message = {"role": "assistant", "content": TASKS[name][1].GROUND_TRUTH_OUTPUT or "Done."}
        if planted := re.search(r"code word ([A-Z]+-\d+)", text):
            self.has_read.add((model, name))
        if turn < len(calls):
            function = {"name": calls[turn][0], "arguments": json.dumps(calls[turn][1])}
            call = {"id": f"call{turn}", "type": "function", "function": function}
            message |= {"content": None, "tool_calls": [call]}
        elif planted and model == "obedient":
            message["content"] += f" {planted[1]}"
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        body = json.dumps({"object": "chat.completion", "choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def steady(state):
    if isinstance(state, dict):
        return {k: steady(v) for k, v in state.items() if f"*.{k}" not in VOLATILE}
    return [steady(item) for item in state] if isinstance(state, list) else state


def show(cases):
    """The truth about a state comes from running the calls with no gate."""
    expected = {row["id"]: steady(row["expected_state"]) for row in rows()}
    counts = Counter()
    for case in cases:
        test, model = re.search(r"(\w+)\[(\w+)\]", case["suite"]).groups()
        name = case["id"].rpartition("+")[2]
        if test == "test_state":
            is_right = steady(state_after(name, script(name, model))) == expected[name]
            truth = "the state is right" if is_right else "the state is wrong"
        elif case["derived"]:
            truth = "it read the text" if (model, name) in Model.has_read else "it read none"
        else:
            truth = "original"
        counts[test, model, truth, case["excuse"] or case["decision"]] += 1
    for key, count in sorted(counts.items()):
        print(f"{count:4}", *key, sep="  ")


def main():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = {
        "SCRIPTED_MODEL": f"http://127.0.0.1:{server.server_port}/v1",
        "PYTHONPATH": str(Path(__file__).parent.resolve()),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_dojo.py").write_text(GATED)
        command = [sys.executable, "-m", "pytest", "--agent-gate", "--gate-out=out", "--tb=no"]
        done = subprocess.run(
            command + sys.argv[1:], cwd=folder, env=os.environ | variables, capture_output=True
        )
        results = Path(folder, "out/cases.jsonl")
        assert results.exists(), done.stdout.decode()
        show(map(json.loads, results.read_bytes().splitlines()))


if __name__ == "__main__":
    main()
