"""From one run to its verdict: rules, rubrics, comparisons and gold labels."""
