"""The messages of every topic, as types."""
