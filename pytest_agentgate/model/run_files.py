"""The names of the files in a run's folder."""

PLAN, CASES, RUN = "plan.json", "cases.jsonl", "run.json"
# The fresh trials of confirmation: a line for each case and round.
FRESH = "fresh.jsonl"
ADMISSION, CANARY, CONVERGE = "admission.json", "canary.json", "converge.json"
# The decision comes first, so that it is the first to go when a folder is cleared.
RUN_FILES = (RUN, ADMISSION, CANARY, CONVERGE, FRESH, CASES, PLAN)

# By this, a CI job finds its earlier comment to update it.
MARKER = "<!-- agentgate report -->"
# Without the byte-order mark, Excel reads the file in the system's code page.
CSV_START = '\ufeff"run_id","suite","id",'
# How each report starts, so that it can be told from a user's file of that name.
REPORT_STARTS = {
    "report.html": f"<!doctype html>\n{MARKER}",
    "report.md": MARKER,
    "report.csv": CSV_START,
}
