"""Message lists and SDK results, live or saved, read by their shape with no SDK imported."""
