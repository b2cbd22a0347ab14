"""Breaks code that has lost its line ends into one indented statement a line."""

import re
from collections.abc import Sequence

from tunekit.source.directives import STRING

_INDENT = "    "
_MOST_INDENTS = 16
_MARK = re.compile(rf"(_Pragma ?\( ?(?:{STRING}) ?\)|{STRING}|[;{{}}()])")
_SAME_LINE = re.compile(r"\s*(;|else\b)")


def lay_out(runs: Sequence[str]) -> str:
    """Each run is a directive or code. No two declarations at file scope share a line."""
    lines: list[str] = []
    line, depth = "", 0
    inline = 0  # Open parentheses, and braces within them or of an initializer.

    def end_line() -> None:
        nonlocal line
        if lines and lines[-1].endswith("}") and _SAME_LINE.match(line):
            lines[-1] += line.rstrip()
        elif line.strip():
            lines.append(_INDENT * min(depth, _MOST_INDENTS) + line.strip())
        line = ""

    for run in runs:
        for token in [run] if run.startswith("#") else _MARK.split(f" {run}"):
            if token.startswith(("#", "_Pragma")):
                end_line()
                lines.append(token)
            elif inline or token == "(" or (token == "{" and line.rstrip().endswith("=")):
                inline += (token in ("(", "{")) - (token in (")", "}"))
                line += token
            elif token == "}":
                end_line()
                line, depth = token, depth - 1
                end_line()
            else:
                line += token
                if token in (";", "{"):
                    end_line()
                    depth += token == "{"
    end_line()
    return "\n".join(lines) + "\n"
