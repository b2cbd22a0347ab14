"""Kernels and the helpers that they reach, free of macros, so that each node of the tree has a text of its own."""

from collections.abc import Sequence

from tunekit.source.builtin_functions import NUMBER_TYPES, REINTERPRETING
from tunekit.source.code import Code, NotUnderstood
from tunekit.source.directives import macro, pieces, words
from tunekit.source.edits import Edits
from tunekit.source.isolation import isolated
from tunekit.source.options import read_options
from tunekit.source.parser import parse
from tunekit.source.preprocess import preprocess
from tunekit.source.program import Program
from tunekit.source.tree import Kind

_FEATURE_PREFIXES = ("cl_", "__opencl_c_")
"""pyFAI passes `-D cl_khr_fp64=1`. Undefining such a name would hide the built-in functions of its extension."""


class NormalForm:
    """Find nodes in `reach`, change their extents through `edits`, and take the `text`. Raises `NotUnderstood`.

    It parses, so it belongs in a function that is run by `isolated`.
    """

    def __init__(self, code: Code, kernels: Sequence[str]) -> None:
        self._options = code.options
        # The text is built with the same options, whose macros have done their work.
        given = sorted({macro(text).name for _, text in pieces(read_options(code.options).directives)})
        self._start = "".join(f"#undef {name}\n" for name in given if not name.startswith(_FEATURE_PREFIXES))
        expanded = self._start + preprocess(code)
        self.program = Program(Code(expanded, code.options), _reinterpreting_functions(expanded))
        self.reach = self.program.reach(kernels)
        self.edits = Edits(text := self.program.text)
        for node in self.program.declarations:
            if node.kind == Kind.FUNCTION and not (
                node.target in self.reach.functions or node.target in self.reach.calls
            ):
                start, end = node.extent
                self.edits.replace((text.rfind(b"\n", 0, start) + 1, text.index(b"\n", end) + 1), "")

    def text(self, preface: str = "") -> str:
        """With the edits made, and `preface` before the code. It is parsed again, so a faulty edit is caught here."""
        text = self._start + preface + self.edits.text().removeprefix(self._start)
        if errors := parse(text, self._options, standard=self.program.standard).errors():
            raise NotUnderstood(f"an edit broke it: {errors[0].message}")
        return text


def _reinterpreting_functions(text: str) -> str:
    """`as_int` and its like are macros, and libclang misplaces what is nested in them. Here they become functions."""
    lines = []
    for name in filter(REINTERPRETING.fullmatch, words(text)):
        heading = f"__attribute__((overloadable)) {name.removeprefix('as_')} {name}"
        lines += [f"#undef {name}\n", *(f"{heading}({argument});\n" for argument in NUMBER_TYPES)]
    return "".join(lines)


def normal_form(code: Code, kernels: Sequence[str]) -> str | None:
    """A self-contained text that builds with `code.options`, or None if the source is not understood."""
    try:
        code.check_length()
        return isolated(_unedited, code, tuple(kernels))
    except NotUnderstood:
        return None


def _unedited(code: Code, kernels: Sequence[str]) -> str:
    return NormalForm(code, kernels).text()
