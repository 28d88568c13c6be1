"""One reader for each kind of file. `replay.files` tells them apart."""
