"""The loop that joins a strategy, a measurer and a table, and the race that ends it."""
