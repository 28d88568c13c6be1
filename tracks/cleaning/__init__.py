"""Which pings become fixes. A ping passes the filters of `accuracy`, `clock` and `positions`, in that order."""
