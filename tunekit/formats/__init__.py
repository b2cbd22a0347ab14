"""Readers and writers of the files that users bring or take away."""
