"""Where trips begin and end: three segmenters, and the cutter that reports what they decide."""
