"""The release checklist, worked out from evidence."""
