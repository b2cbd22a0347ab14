"""Answers that need no measuring."""
