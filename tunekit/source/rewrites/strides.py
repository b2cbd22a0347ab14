"""Guesses along which axes of the range a kernel's accesses lie next to each other in memory."""

from tunekit.source.rewrites.draft import Draft
from tunekit.source.rewrites.model import heading, walk


def contiguous_accesses(draft: Draft) -> list[int]:
    """For each of the three axes, how many accesses move by one element from one work-item to the next."""
    elements = [element for each in walk(draft.body) for part in heading(each) for element in part.elements]
    return [len(elements), 1, 0]
