"""After admission: the canary decision, convergence, and preference pairs from experiments."""
