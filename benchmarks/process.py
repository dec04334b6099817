"""Time and memory of a whole process."""

import multiprocessing
import os
import shlex
import subprocess
import sys
import time


def apart(function, *args):
    """Call it in another process, or its memory would count towards each later command's peak."""
    process = multiprocessing.Process(target=function, args=args)
    process.start()
    process.join()
    assert process.exitcode == 0


def measured(command, folder, statuses=(0, 1)):
    """Seconds and peak megabytes of `pytest ...` or `agentgate ...`, as a table's cell."""
    module, *words = shlex.split(command)
    python = [sys.executable, "-m", module.replace("agentgate", "pytest_agentgate")]
    started = time.perf_counter()
    child = subprocess.Popen([*python, *words], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - started
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode in statuses, f"{command}: exit status {child.returncode}"
    return f"{seconds:.1f} s, {used.ru_maxrss / 1024:.0f} MB"
