"""HTTP, for all that serve it or call it."""
