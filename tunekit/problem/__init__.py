"""What to tune: a problem, its arguments and formulas, and the keys that tables file it under."""
