"""`match`: a trusted resource's answers to a table, for less than it would charge."""
