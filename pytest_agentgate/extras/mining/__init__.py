"""Drafts rubrics, and mines them from preference pairs."""
