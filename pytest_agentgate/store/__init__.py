"""The files of a run, and the baselines and recordings that outlive it."""
