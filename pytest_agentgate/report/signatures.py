"""How each report starts, so that it can be recognised later."""

# By this, a CI job finds its earlier comment to update it.
MARKER = "<!-- agentgate report -->"
# Without the byte-order mark, Excel reads the file in the system's code page.
CSV_START = '\ufeff"run_id","suite","id",'
