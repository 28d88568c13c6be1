"""Where a trip will end, and when."""
