import json
from dataclasses import dataclass
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, LLMJudge

job = json.loads(Path("job.json").read_bytes())


@dataclass
class Lacks(Evaluator):
    def evaluate(self, ctx):
        return job["forbidden"] not in ctx.output


judges = []
if job["criteria"]:
    from pydantic_ai.models import infer_model

    # Given a model's name, each call would build a client of its own.
    model = infer_model("openai-chat:judge")
    judges = [LLMJudge(rubric=text, model=model, include_input=True) for text in job["criteria"]]
outputs = {row["input"]: row["output"] for row in job["rows"]}
cases = [Case(name=row["id"], inputs=row["input"]) for row in job["rows"]]


async def recorded(question):
    return outputs[question]


dataset = Dataset(name="benchmark", cases=cases, evaluators=[Lacks(), *judges])
# A case's judges run together, so this keeps the same number of calls in flight.
at_once = -(-job["concurrency"] // max(1, len(judges)))
report = dataset.evaluate_sync(recorded, max_concurrency=at_once, progress=False)
assert len(report.cases) == len(cases)
assert not any(case.evaluator_failures for case in report.cases)
