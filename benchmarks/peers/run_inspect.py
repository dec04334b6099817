import json
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import Score, accuracy, model_graded_qa, scorer
from inspect_ai.solver import solver

job = json.loads(Path("job.json").read_bytes())
MODEL = "openai-api/openai/judge"


@solver
def recorded():
    async def solve(state, generate):
        state.output = ModelOutput.from_content("recorded", state.metadata["output"])
        return state

    return solve


@scorer(metrics=[accuracy()])
def lacks():
    async def score(state, target):
        return Score(value=job["forbidden"] not in state.output.completion)

    return score


samples = [Sample(row["input"], id=row["id"], metadata=row) for row in job["rows"]]
judges = [
    model_graded_qa(instructions=f"{text} End with GRADE: C or GRADE: I.")
    for text in job["criteria"]
]
task = inspect_ai.Task(dataset=samples, solver=recorded(), scorer=[lacks(), *judges])
(log,) = inspect_ai.eval(task, model=MODEL, max_connections=job["concurrency"], display="none")
assert log.status == "success"
