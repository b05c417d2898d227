"""Users' files: tables, labels, queries, the recording on disk, and archives."""
