"""A suite to label: the agent's answer is wrong in every third case."""

import json

SUITE = """
    import os

    @pytest.fixture(scope="session")
    def agent():
        def answer(n):
            reworded = os.environ.get("REWORDED") and n % 2
            return f"The {'right' if n % 3 else 'wrong'} answer is {n}{'!' if reworded else '.'}"
        return answer

    @pytest.mark.dataset([{"id": f"c{n}", "input": n} for n in range(90)])
    @pytest.mark.rubric({"name": "help", "criteria": [{"id": "helpful", "description": "Helps."}]})
    @pytest.mark.gate(min_pass_rate=0.5)
    def test_help(): ...
"""


def labels_of(project):
    lines = (project.path / "gate-labels.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]
