"""Times the gate and its peers side by side, against a judge on loopback.

    python benchmarks/speed.py --install --tau-bench gpt-4o-airline.json

Each figure is the median whole-process time of three runs in a fresh folder, so with a cold judge
cache. Each tool has its own environment, with bytecode compiled and telemetry off. promptfoo needs
a recent Node.js on PATH.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from urllib.request import urlopen

from tabulate import tabulate
from workloads import CRITERIA, Workload, answers, transcripts

HERE = Path(__file__).parent.resolve()
PACKAGES = {
    "agentgate": [str(HERE.parent)],
    "pydantic-evals": ["pydantic-evals", "pydantic-ai-slim[openai]"],
    "inspect": ["inspect-ai", "openai"],
    "deepeval": ["deepeval"],
}
QUIET = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_CONFIG_DIR": ".promptfoo",
    "PROMPTFOO_FAILED_TEST_EXIT_CODE": "1",
}
PEERS = ["promptfoo", "pydantic-evals", "inspect", "deepeval"]


def install(home):
    for name, packages in PACKAGES.items():
        subprocess.run([sys.executable, "-m", "venv", home / name], check=True)
        subprocess.run([home / name / "bin/pip", "install", "--quiet", *packages], check=True)
    subprocess.run(["npm", "install", "--prefix", home / "promptfoo", "promptfoo"], check=True)


def commands(home, workload):
    ours, slots = home / "agentgate/bin", str(workload.concurrency)
    gate = [ours / "pytest", "-q", "--agent-gate", "--gate-concurrency", slots]
    promptfoo = home / "promptfoo/node_modules/.bin/promptfoo"
    return {
        "pytest --agent-gate": [*gate, "suites"],
        "pytest --agent-gate, warm cache": [*gate, "suites"],
        "empty body": [*gate, "live_test.py::test_empty"],
        "asserting body": [*gate, "live_test.py::test_asserting"],
        "agentgate eval": [ours / "agentgate", "eval", "task.yaml", "--concurrency", slots],
        "agentgate --help": [ours / "agentgate", "--help"],
        "bare pytest": [ours / "pytest", "-q", "-p", "no:agentgate", "bare_test.py"],
        "bare pytest, plugin installed": [ours / "pytest", "-q", "bare_test.py"],
        "openai SDK loop": [ours / "python", HERE / "peers/run_sdk_loop.py"],
        "promptfoo": [promptfoo, "eval", "-j", slots, "--no-table", "--no-progress-bar"],
        **{
            name: [home / name / "bin/python", HERE / f"peers/run_{name.replace('-', '_')}.py"]
            for name in PEERS[1:]
        },
    }


def plan(tau_bench):
    ours = ["pytest --agent-gate", "agentgate eval"]
    single = Workload(answers(1000), CRITERIA[:1])
    rows = {
        "single": (single, [*ours, "openai SDK loop", *PEERS]),
        "rules": (Workload(answers(10_000)), [*ours, "bare pytest", *PEERS[:2]]),
        "warm": (single, ["pytest --agent-gate, warm cache", "bare pytest"]),
        "varied": (Workload(answers(1000), CRITERIA[:1], 1, spread=1), [*ours, "openai SDK loop"]),
        "50 suites": (
            Workload(answers(1000), CRITERIA[:1], 1, suites=50),
            [ours[0], "openai SDK loop"],
        ),
        "live": (Workload(answers(1000)), ["empty body", "asserting body"]),
        "idle": (
            Workload(answers(1)),
            ["bare pytest", "bare pytest, plugin installed", "agentgate --help"],
        ),
    }
    return rows | ({"rubric": (transcripts(tau_bench), [*ours, *PEERS])} if tau_bench else {})


def timed(command, workload, url, *, warm):
    environment = {
        **{k: v for k, v in os.environ.items() if not k.startswith(("AGENTGATE_", "OPENAI_"))},
        **QUIET,
        "AGENTGATE_JUDGE_MODEL": "judge",
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": "loopback",
    }
    waits = json.dumps({"latency": workload.latency, "spread": workload.spread}).encode()
    with tempfile.TemporaryDirectory() as folder:
        workload.write(Path(folder))
        for _ in range(1 + warm):
            urlopen(f"{url}/set", waits).close()
            started = time.perf_counter()
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True
            )
            seconds = time.perf_counter() - started
    # Only the transcripts break their hard rule.
    if done.returncode > (workload.rule[0] == "tool_not_called") or "Traceback" in done.stderr:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    with urlopen(f"{url}/counts") as counts:
        return seconds, json.load(counts)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--home", type=Path, default=Path(".venv-peers"), help="the environments")
    parser.add_argument("--install", action="store_true", help="create the environments first")
    parser.add_argument("--tau-bench", type=Path, help="tau-bench's gpt-4o-airline.json")
    parser.add_argument("--only", nargs="+", help="these workloads")
    parser.add_argument("--without", nargs="+", default=[], help="not these tools")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    home = args.home.resolve()
    if args.install:
        shutil.rmtree(home / "agentgate", ignore_errors=True)
        install(home)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = [sys.executable, "-u", HERE / "loopback_judge.py", str(port)]
    table = []
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as judge:
        try:
            judge.stdout.readline()
            for name, (workload, tools) in plan(args.tau_bench).items():
                for tool in tools if name in (args.only or [name]) else ():
                    if tool not in args.without:
                        command, url = commands(home, workload)[tool], f"http://127.0.0.1:{port}"
                        runs = [
                            timed(command, workload, url, warm="warm" in tool)
                            for _ in range(args.runs)
                        ]
                        counts = runs[0][1]
                        waiting = counts["waited"] / workload.concurrency
                        seconds = median(seconds for seconds, _ in runs)
                        paid = [counts[key] for key in ("peak", "calls", "characters")]
                        table.append([name, tool, seconds, waiting, *paid])
                        print(*table[-1], file=sys.stderr)
        finally:
            judge.terminate()
    headers = ["workload", "tool", "seconds", "waiting", "in flight", "calls", "characters"]
    print(tabulate(table, headers, tablefmt="github", floatfmt=".3f", intfmt=","))


if __name__ == "__main__":
    main()
