"""Records in, typed batches out. The worker, `predict`, `evaluate` and the Python API all run this."""
