"""The Faust app, trip state, topics, metrics and the local broker."""
