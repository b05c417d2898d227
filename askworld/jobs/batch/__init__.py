"""`batch`: answering a table of queries, live or from a recording."""
