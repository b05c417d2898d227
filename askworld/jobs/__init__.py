"""Work over whole tables: `record`, `batch` and `evaluate`, in one process or on Ray."""
