"""Measurers: they build, check and time configurations, and never choose them."""
