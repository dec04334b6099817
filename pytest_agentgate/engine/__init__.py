"""One session behind pytest and the command line: it runs trials and keeps the record."""
