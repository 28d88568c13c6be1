"""Pings in Confluent's wire format, with their schemas from a Schema Registry."""
