"""How well the times of planned stops hold, for `evaluate`."""
