"""Profiles and speeds up a program that knows nothing of tunekit."""
