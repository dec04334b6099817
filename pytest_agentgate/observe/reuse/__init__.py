"""Answers an agent's model calls from stored replies, and stores those that were paid for."""
