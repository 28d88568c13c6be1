"""Talking to Kafka: topics, readers, transactions, and the hooks into Faust and aiokafka."""
