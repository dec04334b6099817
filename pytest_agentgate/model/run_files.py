"""The names of the files in a run's folder."""

PLAN, CASES, RUN = "plan.json", "cases.jsonl", "run.json"
ADMISSION, CANARY, CONVERGE = "admission.json", "canary.json", "converge.json"
# The decision comes first, so that it is the first to go when a folder is cleared.
RUN_FILES = (RUN, ADMISSION, CANARY, CONVERGE, CASES, PLAN)
