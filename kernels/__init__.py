"""Bundled OpenCL kernels, each with its problem description and NumPy reference."""
