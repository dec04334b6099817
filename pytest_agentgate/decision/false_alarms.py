"""How the 5% of runs in which an unchanged agent may be stopped is shared among the tests."""

# The pass rate of all cases, each counted once, against the latest baseline.
OVERALL = 0.032
# Single cases that broke.
CASES = 0.01
# In equal parts: the score, the weighted rates, and each suite, tag and layer.
SLICES = 0.004
# In equal parts: the tests against the last accepted level.
ACCEPTED_LEVEL = 0.003
# Taken from OVERALL when it is on.
EARLY_STOP = 0.007
# The last 0.001 is left for a small suite that fails every one of its trials by chance.
