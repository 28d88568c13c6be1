"""Pings and trips: wire format, cleaning, trip cutting and geography. No torch, no Kafka."""
