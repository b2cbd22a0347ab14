"""Rewrites of a kernel's source that leave its output as it is. `rewriter` is the way in."""
