"""A Kafka broker on this machine, and child processes."""
