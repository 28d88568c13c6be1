"""What `import boundfor` offers, and what the commands call."""
