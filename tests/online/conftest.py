import json
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from dataclasses import dataclass

import pytest

from pytest_agentgate.cli.main import main

SUITE = "rules: [{tool_not_called: delete_account}]\n"


def _pairs(attributes):
    return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]


def _said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


class Traces:
    """Simulated traces: an agent's span, with one tool call below it."""

    @staticmethod
    def id(number):
        return f"{number + 1:032x}"

    def spans(self, number, tool="lookup", *, question=None, result="ok", age=0, span=2):
        start = time.time_ns() - int(age * 1e9)
        shared = {"traceId": self.id(number), "startTimeUnixNano": start, "endTimeUnixNano": start}
        call = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.result": result,
        }
        agent = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.input.messages": _said("user", question or f"where is order {number}?"),
            "gen_ai.output.messages": _said("assistant", "It is on its way."),
        }
        below = {"spanId": f"{span:016x}", "parentSpanId": f"{1:016x}"}
        return [
            shared | below | {"name": "tool", "attributes": _pairs(call)},
            shared | {"spanId": f"{1:016x}", "name": "agent", "attributes": _pairs(agent)},
        ]

    @staticmethod
    def export(spans, service="support"):
        resource = {"attributes": _pairs({"service.name": service})}
        return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}

    def lines(self, numbers, *args, **options):
        exports = (self.export(self.spans(number, *args, **options)) for number in numbers)
        return "".join(json.dumps(export) + "\n" for export in exports)


@pytest.fixture
def traces():
    return Traces()


@pytest.fixture
def project(project):
    project.write("gate_a.yaml", SUITE)
    return project


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def agentgate(project, capsys):
    """The command, in this process."""

    def run(*words):
        capsys.readouterr()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            return Ran(main(list(map(str, words))), *capsys.readouterr())
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    return run


@pytest.fixture
def results(project):
    """The whole lines of a folder's `cases.jsonl`."""

    def read(folder="state"):
        path = project.path / folder / "cases.jsonl"
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    return read


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, "it never came about"
            time.sleep(0.02)

    return wait


class Watch:
    def __init__(self, words):
        command = [sys.executable, "-m", "pytest_agentgate", "watch", "gate_a.yaml", *words]
        self.process = subprocess.Popen(
            [*command, "--state=state", "--settle=0"],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        said = ""
        while "results go to" not in (line := self.process.stdout.readline()):
            assert line, said
            said += line
        self.url = said.partition("listening on ")[2].strip()

    def post(self, body, kind="application/json", **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        request = urllib.request.Request(self.url, data, {"Content-Type": kind, **headers})
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as refusal:
            return refusal

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.communicate(timeout=60)[0]


@pytest.fixture
def watch(project):
    """Starts `agentgate watch` as a process of its own."""
    started = []

    def start(*words):
        started.append(Watch(words))
        return started[-1]

    yield start
    for each in started:
        if each.process.poll() is None:
            each.stop(signal.SIGKILL)
