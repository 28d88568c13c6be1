"""How someone is travelling: walk, bike, bus, car or rail."""
