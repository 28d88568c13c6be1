"""Records in, messages out. Nothing below here knows Kafka."""
