"""Errors, text, files and settings: what every other package may import."""
