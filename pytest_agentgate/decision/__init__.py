"""From the results of all cases to one decision: checks, statistics and diagnosis."""
