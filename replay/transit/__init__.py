"""Files of journeys, of taps and of station networks."""
