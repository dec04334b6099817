# In your project, `by` names the person who answers for the statement.
signoffs:
  rollback_rehearsed:
    by: the example's maintainers
    date: 2027-01-02
    note: On the simulated export; the rollback command only writes a file.

# With no key, the judged suites are skipped. A release says so in the open.
skipped_suites:
  tests/test_judged.py::*: &no_key
    reason: The example ships without a model or a key.
    by: the example's maintainers

waivers:
  qualified_judge: *no_key
  judge_recalibrated: *no_key
