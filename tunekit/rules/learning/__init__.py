"""Learns rules from a table's trials."""
