"""What a worker does with one partition: buffer its input, keep its state, and commit."""
