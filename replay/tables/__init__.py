"""Tables with named columns, from any kind of file. What the columns mean is for the caller to say."""
