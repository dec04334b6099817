"""Evaluate one case; keep many in flight; keep the record."""
