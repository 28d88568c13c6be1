"""Where vehicles were told to go, and the events that follow."""
