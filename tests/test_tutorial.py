"""The tutorial works word for word: its files are saved, and its commands print what it shows."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
PORT = "8765"
NEXT_COMMAND = "--- next command ---"
# Run ids, digests of code, estimates of tokens, and times.
VARYING = re.compile(r"\d{8}-\d{6}-\w+|code \w{8}|[\d,]+ tokens|\d+\.\d+ ?s\b( \([\d:]+\))?")
# What a run prints meanwhile on a slow machine.
PROGRESS = re.compile(r"\nagent gate: .*\n")


def read_tutorial(text):
    """A shell script of all its files and commands, and each command with the lines it shows."""
    script, shown = [], []
    for language, block in re.findall(r"(?s)```(\w+)\n(.*?)```", text):
        if language in ("python", "yaml"):
            name = block.splitlines()[0].removeprefix("# ")
            script.append(f"cat > {name} <<'END'\n{block}END")
        elif language == "console":
            for part in re.split(r"(?m)^\$ ", block)[1:]:
                command, *lines = part.splitlines()
                script += [f"echo '{NEXT_COMMAND}'", command, 'echo "exit status $?"']
                shown.append((command, lines))
    return "\n".join(script), shown


def steady(line):
    """Without what differs between runs, or with the terminal's width."""
    return re.sub(r"([ _=])\1+", r"\1", VARYING.sub("?", line)).strip()


def pattern(lines):
    parts = (r"(?:.*\n)*" if line == "[...]" else re.escape(steady(line)) + "\n" for line in lines)
    return "".join(parts)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def run_script(script, folder):
    tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {
        "PATH": tools,
        "COLUMNS": "80",
        "NO_PROXY": "127.0.0.1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "pytest_agentgate.plugin.entry",
    }
    with subprocess.Popen(
        ["bash", "-c", script],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            return shell.communicate(timeout=300)[0]
        finally:
            # The scripted model must not outlive a tutorial that stopped half way.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    script, shown = read_tutorial(TUTORIAL.replace(PORT, free_port()))
    outputs = run_script(script, tmp_path).split(f"{NEXT_COMMAND}\n")[1:]
    for (command, lines), output in zip(shown, outputs, strict=True):
        status = 1 if "decision: block" in lines else 0
        printed = "".join(f"{steady(line)}\n" for line in PROGRESS.sub("", output).splitlines())
        wanted = pattern([*lines, f"exit status {status}"])
        assert re.match(wanted, printed), f"$ {command}\n{output}"
    assert (tmp_path / ".github/workflows/agent-gate.yml").exists()


@pytest.mark.parametrize("page", ["README.md", "docs/red-build.md"])
def test_other_pages_quote_the_tutorials_output(page):
    blocks = re.findall(r"(?s)```(?:console|text)\n(.*?)```", (ROOT / page).read_text("utf-8"))
    quoted = set("".join(blocks).splitlines())
    assert quoted
    assert quoted <= set(TUTORIAL.splitlines())
