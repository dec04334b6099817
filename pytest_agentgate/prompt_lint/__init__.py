"""Finds faults in prompts and output schemas, with no model."""
