"""A parsed program: its functions, and all that a kernel reaches."""

from collections import defaultdict
from collections.abc import Sequence

from tunekit.source.caching import remember
from tunekit.source.code import Code, NotUnderstood
from tunekit.source.libclang import clang, string
from tunekit.source.options import read_options
from tunekit.source.parser import Parsed, driver_lines, parse
from tunekit.source.tree import Kind, Node

_NEWEST_STANDARD = "CL3.0"
_CONTAINED_ERRORS = ("Semantic Issue", "Inline Assembly Issue")
"""Clang recovers from these without skipping text, so they say nothing about other functions."""


def parse_code(code: Code, *, bodies: bool = True, prelude: str = "") -> Parsed:
    code.check_length()
    before = prelude + driver_lines(code) + read_options(code.options).directives + code.define_lines
    parsed = parse(code.text, code.options, before, bodies=bodies)
    if (errors := parsed.errors()) and read_options(code.options).standard is None:
        # Without -cl-std the standard prescribes OpenCL C 1.2, but PoCL and others accept the newest that they know.
        newer = parse(code.text, code.options, before, bodies=bodies, standard=_NEWEST_STANDARD)
        return newer if len(newer.errors()) < len(errors) else parsed
    return parsed


def is_kernel(function: Node) -> bool:
    """libclang shows the qualifier only as the calling convention in the function's type."""
    return "device_kernel" in string(clang.getTypeSpelling(clang.getCursorType(function.cursor)))


class Program:
    """Raises `NotUnderstood`. It grows as it is asked, so it belongs to one thread: see `isolation`."""

    def __init__(self, code: Code, prelude: str = "") -> None:
        self.text = code.text.encode(errors="replace")
        parsed = parse_code(code, prelude=prelude)
        self.standard = parsed.standard
        self.declarations, errors = parsed.declarations, parsed.errors()
        self._nodes: dict[Node, list[Node]] = {}
        self._broken: dict[Node, str] = {}
        extents = {node: node.extent for node in self.declarations if node.kind == Kind.FUNCTION} if errors else {}
        for error in errors:
            around = [function for function, (start, end) in extents.items() if start < error.offset < end]
            if (
                error.category not in _CONTAINED_ERRORS
                or len(around) != 1
                or not self._in_body(around[0], error.offset)
            ):
                raise NotUnderstood(error.message)
            self._broken.setdefault(around[0], error.message)

    def _in_body(self, function: Node, offset: int) -> bool:
        self.nodes(function)
        start = function.body.extent[0] if function.body else offset
        return start < offset and self.text[start : start + 1] == b"{"

    def nodes(self, declaration: Node) -> list[Node]:
        """All that lies below a declaration at file scope, with parents before children."""
        if declaration not in self._nodes:
            self._nodes[declaration] = declaration.grow()
        return self._nodes[declaration]

    def kernel(self, name: str) -> Node:
        for node in self.declarations:
            if node.kind == Kind.FUNCTION and node.name == name and self.nodes(node) and node.body and is_kernel(node):
                return node
        raise NotUnderstood(f"it has no kernel {name!r}")

    def reach(self, kernels: Sequence[str]) -> "Reach":
        reach, own = Reach([self.kernel(name) for name in kernels]), set(self.declarations)
        pending = list(reach.kernels)
        seen = set(pending)
        for declaration in pending:
            if declaration in self._broken:
                raise NotUnderstood(self._broken[declaration])
            nodes = self.nodes(declaration)
            if declaration.kind == Kind.VARIABLE:
                reach.variables.append(declaration)
            elif declaration.body:
                reach.functions[declaration] = nodes
            for node in nodes:
                if node.kind == Kind.NAME:
                    reach.uses[target := node.target].append(node)
                    if target in own and target not in seen:
                        seen.add(target)
                        pending.append(target)
                elif node.kind == Kind.CALL:
                    if (callee := node.callee) is None:
                        raise NotUnderstood("it calls a block")
                    reach.calls[callee].append(node)
                elif node.kind == Kind.ASM:
                    raise NotUnderstood("it holds inline assembly")
                elif node.kind == Kind.BLOCK_LITERAL:
                    raise NotUnderstood("it holds a block")
        return reach


class Reach:
    """Some kernels, and all that they call or name."""

    def __init__(self, kernels: list[Node]) -> None:
        self.kernels = kernels
        self.functions: dict[Node, list[Node]] = {}
        """Each one that the source defines, the kernels among them, with all its nodes."""
        self.variables: list[Node] = []
        """Those at file scope."""
        self.uses: dict[Node, list[Node]] = defaultdict(list)
        """By declaration, the names that refer to it."""
        self.calls: dict[Node, list[Node]] = defaultdict(list)
        """By the function that is called, which may be built in."""


@remember(8)
def program_of(code: Code) -> Program:
    return Program(code)
