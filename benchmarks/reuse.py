"""Times observing and reuse on tau-bench's 200 airline conversations, beside cassette tools.

    python benchmarks/reuse.py gpt-4o-airline.json [ROW ...]

The rows are floor, observing, reuse, scale, cassetter, recording, changed and peer. The last two
wait 1 s for each call. cassetter, pytest-recording and pydantic-evals must be installed for their
rows. Each figure is one whole process.
"""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

HERE = Path(__file__).parent.resolve()
GATED = """
import os, airline, pytest
from pytest_agentgate import rules
from pytest_agentgate.observe.seam import Seam

if os.environ.get("UNOBSERVED"):
    Seam.exchange = lambda *args: None

@pytest.mark.agent("airline:answer")
@pytest.mark.dataset([{"id": name, "input": name} for name in airline.NAMES])
@pytest.mark.hard_gate(rules.not_contains("forbidden words"))
def test_it(): ...
"""
TAPED = """
import airline, pytest

@pytest.mark.vcr
@pytest.mark.parametrize("name", airline.NAMES)
def test_it(name):
    assert "forbidden words" not in airline.answer(name)
"""
GATE = "-m pytest -p pytest_agentgate.plugin.entry test_gated.py --agent-gate --gate-concurrency=32"
REUSE = f"{GATE} --gate-reuse=store"
TAPES = {"cassetter": "cassetter.pytest_plugin", "recording": "pytest_recording.plugin"}
ROWS = ["floor", "observing", "reuse", "scale", *TAPES, "changed", "peer"]


def timed(label, command, **variables):
    """With no label, the run only prepares another."""
    started = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *command.split()], env=os.environ | variables, stdout=subprocess.DEVNULL
    )
    _, status, used = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == 0, command
    if label:
        seconds, processor = time.perf_counter() - started, used.ru_utime + used.ru_stime
        memory = used.ru_maxrss / 1024
        print(f"{label}: {seconds:.1f} s, {processor:.1f} s of processor, {memory:.0f} MB")


def show_size(folder):
    size = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    print(f"  stored: {size / 1e6:.1f} MB")


@contextmanager
def model(seconds):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{port}/v1"
    server = subprocess.Popen([sys.executable, "-m", "airline", "serve", str(port), str(seconds)])
    try:
        while server.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield
    finally:
        server.terminate()
        server.wait()


def measure(rows):
    Path("test_gated.py").write_text(GATED)
    with model(0):
        if "floor" in rows:
            timed("the agent alone, in memory", "-m airline floor")
        if "observing" in rows:
            timed("live, not observed", GATE, UNOBSERVED="1")
            timed("live, observed", GATE)
        if {"reuse", "changed"} & rows:
            timed("live, observed and stored", REUSE)
            timed("all reused", REUSE)
            show_size("store")
        if "scale" in rows:
            timed("", f"{REUSE}10", COPIES="10")
            timed("all reused, ten times the size", f"{REUSE}10", COPIES="10")
            show_size("store10")
        for name in rows & TAPES.keys():
            os.makedirs(name)
            Path(name, "test_taped.py").write_text(TAPED)
            command = f"-m pytest -p {TAPES[name]} {name}"
            timed("", f"{command} --record-mode=once")
            timed(f"{name}, replaying", f"{command} --record-mode=none")
            show_size(name)
    if {"changed", "peer"} & rows:
        with model(1):
            change = {"CHANGED_TOOL": "cancel_reservation"}
            if "changed" in rows:
                timed("one tool changed, 1 s a call", REUSE, **change)
            if "peer" in rows:
                timed("the same under pydantic-evals", "-m airline peer", **change)


if __name__ == "__main__":
    os.environ |= {
        "TAU_BENCH": str(Path(sys.argv[1]).resolve()),
        "OPENAI_API_KEY": "unused",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")])),
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measure(set(sys.argv[2:] or ROWS))
