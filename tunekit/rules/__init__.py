"""Static, MLGO and learned rules: answers that need no search."""
