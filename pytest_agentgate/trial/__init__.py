"""One trial: its state, how code finds it, and where users' code runs during it."""
