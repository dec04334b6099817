"""Tests the gate itself: damages passing runs, and counts how much of that a suite catches."""
