"""From case results to a decision: checks, statistics and baselines."""
