"""A run record, as people and CI systems read it."""
