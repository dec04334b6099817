"""Cases, runs, rubrics, verdicts and the run record: data only."""
