"""Where a rider who has tapped in will tap out."""
