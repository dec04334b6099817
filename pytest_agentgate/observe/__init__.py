"""Sees an agent's model calls where they leave the process, and lets a trial answer them."""
