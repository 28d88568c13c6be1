"""Which of the user's sites a trip is bound for."""
