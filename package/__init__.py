"""Where each vehicle is bound for, when it will arrive and how sure we are, on every GPS ping."""
