import json
from pathlib import Path

from deepeval import evaluate
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig
from deepeval.metrics import BaseMetric, GEval
from deepeval.test_case import LLMTestCase, LLMTestCaseParams

job = json.loads(Path("job.json").read_bytes())


class Lacks(BaseMetric):
    threshold = 1

    def measure(self, test_case, *args, **kwargs):
        self.success = job["forbidden"] not in test_case.actual_output
        self.score = float(self.success)
        return self.score

    async def a_measure(self, test_case, *args, **kwargs):
        return self.measure(test_case)

    def is_successful(self):
        return self.success


shown = [LLMTestCaseParams.INPUT, LLMTestCaseParams.ACTUAL_OUTPUT]
# Given its steps, GEval makes one call for each criterion and not two.
judges = [
    GEval(
        name=f"c{n}",
        evaluation_steps=[text],
        evaluation_params=shown,
        model="gpt-4o",
        threshold=0.1,
    )
    for n, text in enumerate(job["criteria"])
]
cases = [LLMTestCase(input=row["input"], actual_output=row["output"]) for row in job["rows"]]
result = evaluate(
    cases,
    [Lacks(), *judges],
    async_config=AsyncConfig(max_concurrent=-(-job["concurrency"] // max(1, len(judges)))),
    display_config=DisplayConfig(show_indicator=False, print_results=False),
    cache_config=CacheConfig(write_cache=False),
)
assert len(result.test_results) == len(cases)
