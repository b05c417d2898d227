"""Learning what a trusted resource would say from cheaper ones, while a table is answered. It does no I/O."""
