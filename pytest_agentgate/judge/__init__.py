"""The model that grades: its client, prompts, replies, evidence and cache."""
