"""The edge of the engine: typed batches become the JSON of the output topics."""
