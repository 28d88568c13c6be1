"""Which geohash cell a vehicle enters next."""
