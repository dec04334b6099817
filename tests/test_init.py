"""`agentgate init`"""

import shutil
import subprocess

import pytest
import yaml


def test_an_empty_folder_gets_a_suite_that_passes_and_can_fail(project):
    (project.path / "pytest.ini").unlink()
    assert project.command("init").ret == 0
    assert project.gate().decision == "pass"
    suite = project.path / "tests/test_agent_gate.py"
    changed = suite.read_text().replace("within 30 days", "within 3 days")
    suite.write_text(changed)
    assert project.gate().decision == "block"
    assert (project.command("init").ret, suite.read_text()) == (2, changed)


def test_the_first_rubric_runs_once_there_is_a_judge(project, endpoint):
    project.command("init")
    assert (project.gate().decision, endpoint.calls) == ("pass", 3)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_github_workflow_passes_actionlint(project):
    project.command("init", "--ci=github")
    linted = subprocess.run(["actionlint", ".github/workflows/agent-gate.yml"], capture_output=True)
    assert (linted.returncode, linted.stdout) == (0, b"")


def test_the_gitlab_jobs_share_one_cache(project):
    project.command("init", "--ci=gitlab")
    jobs = yaml.safe_load((project.path / ".gitlab/agent-gate.yml").read_text())
    caches = [
        jobs[jobs[name]["extends"]]["cache"]["paths"] for name in ("agent-gate", "agent-release")
    ]
    assert caches == [[".agentgate/cache"]] * 2
