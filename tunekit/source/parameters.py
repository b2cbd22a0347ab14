"""Gives functions of a normal form one more parameter, and their callers one more argument."""

import re
from collections.abc import Callable

from tunekit.source.code import NotUnderstood
from tunekit.source.normal_form import NormalForm
from tunekit.source.tree import Kind, Node

_PARENTHESIS = re.compile(rb"[()]")


class Parameters:
    """Use one for all additions to a form, as it knows which lists are no longer empty."""

    def __init__(self, form: NormalForm) -> None:
        self._form = form
        self._extended: set[Node] = set()
        inner = (node for nodes in form.reach.functions.values() for node in nodes)
        self._headings = [node for node in (*form.program.declarations, *inner) if node.kind == Kind.FUNCTION]

    def add(self, function: Node, declaration: str, argument: Callable[[Node], str]) -> None:
        """To the function and its prototypes, in last place. Each call gets the `argument` that is made for it."""
        edits, is_first = self._form.edits, not function.parameters and function not in self._extended
        self._extended.add(function)
        comma = "" if is_first else ", "
        for heading in (node for node in self._headings if node.target is function):
            start, end = self.list_of(heading)
            if is_first and start < end:
                edits.replace((start, end), "")  # It says `void`.
            edits.insert(end, comma + declaration)
        for call in self._form.reach.calls[function]:
            edits.insert(call.extent[1] - 1, comma + argument(call))

    def thread(self, declaration: str, name: str) -> None:
        """To the kernels and to all that they reach, each passing it on."""
        for function in self._form.reach.functions:
            self.add(function, declaration, lambda _: name)

    def list_of(self, heading: Node) -> tuple[int, int]:
        """What lies between the parentheses after the function's name."""
        text, depth = self._form.program.text, 0
        start = text.index(b"(", heading.name_offset)
        for found in _PARENTHESIS.finditer(text, start):
            depth += 1 if found[0] == b"(" else -1
            if depth == 0:
                return start + 1, found.start()
        raise NotUnderstood(f"the parameters of {heading.name} cannot be found")
