"""Where a vehicle stands and since when, whatever marks its trips."""
