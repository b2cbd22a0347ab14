"""Reads OpenCL C, and states facts about a kernel. It never runs anything."""
