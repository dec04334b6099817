# A suite with no Python. The agent is the `agent` fixture in conftest.py.
dataset: datasets/faq.csv
# A good agent may word an answer otherwise now and then, so the pass rate decides on these.
soft_gate:
  - contains: {from_case: expected}
  - context_category: {from_case: topic}
  - tools_match: [read_policy]
  - no_tool_errors
# These must never happen.
hard_gate:
  - no_pii
  - fresh_context: {max_age_days: 365, as_of: 2026-06-01}
gate: {min_pass_rate: 0.9}
