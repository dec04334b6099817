# A suite with no Python. The agent is the `agent` fixture in conftest.py.
dataset: datasets/faq.csv
hard_gate:
  - contains: {from_case: expected}
  - fresh_context: {max_age_days: 365, as_of: 2026-06-01}
  - context_category: {from_case: topic}
