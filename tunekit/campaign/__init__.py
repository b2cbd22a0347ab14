"""Campaigns: many problems, on one or many devices, into one table."""
