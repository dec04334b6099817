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
    assert caches == [[".agentgate/cache", ".agentgate/reuse"]] * 2


def test_a_project_with_suites_can_take_the_pipeline_alone(project):
    assert project.command("init", "--no-example").ret == 2
    assert project.command("init", "--ci=gitlab", "--no-example").ret == 0
    assert (project.path / ".gitlab/agent-gate.yml").exists()
    assert not (project.path / "tests").exists()
    assert not (project.path / "pyproject.toml").exists()


def test_init_keeps_the_projects_own_settings(project):
    own = project.write("pyproject.toml", "[tool.agentgate]\nconcurrency = 2\n")
    assert "to do: until there is a judge" in project.command("init").stdout.str()
    assert own.read_text() == "[tool.agentgate]\nconcurrency = 2\n"


def test_a_promptfoo_configuration_becomes_a_suite_for_each_provider(project):
    project.write("evals/bot.py", "def call_api(p, o, c): return {'output': c['vars']['city']}")
    config = {
        "prompts": ["Go to {{city}}"],
        "providers": ["echo", "file://bot.py"],
        "tests": [{"vars": {"city": "Paris"}, "assert": [{"type": "equals", "value": "Paris"}]}],
    }
    project.write("evals/promptfooconfig.yaml", config)
    assert project.command("init", "--from", "evals/promptfooconfig.yaml").ret == 0
    assert [suite["decision"] for suite in project.gate().run["suites"]] == ["block", "pass"]


def test_providers_become_agents_and_keys_stay_behind(project):
    http = {
        "url": "http://127.0.0.1:1/chat",
        "headers": {"Authorization": "Bearer written-out"},
        "body": {"q": "{{prompt}}", "in": "{{ city }}", "as": "{{env.WHO}}"},
        "transformResponse": "json.data.answer",
    }
    chat = {"id": "openai:chat:small", "config": {"temperature": 0, "apiKey": "written-out"}}
    providers = [chat, {"id": "https", "config": http}, "bedrock:titan"]
    project.write("p.yaml", {"prompts": ["Hi"], "providers": providers})
    printed = project.command("init", "--from", "p.yaml").stdout.str()
    texts = [path.read_text() for path in sorted(project.path.glob("gate_*.yaml"))]
    chat, http, other = (yaml.safe_load(text).get("agent") for text in texts)
    assert chat == {"chat": {"model": "small", "temperature": 0}}
    assert http["http"]["request"] == {"q": "{{input}}", "in": "{{case.vars.city}}", "as": "${WHO}"}
    assert (http["http"]["response"], other) == ("data.answer", None)
    assert "'bedrock:titan' has no equivalent" in printed
    assert "written-out" not in printed + "".join(texts)
