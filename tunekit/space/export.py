"""A configuration's source as an author can adopt it: ready to build, under a comment that says how to launch it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from textwrap import wrap

from tunekit.records import Launch, Size
from tunekit.space.plan import WinnerSource

_WIDTH = 112
_MARK = "Tuned by tunekit."


def commented_source(winner: WinnerSource, worth: Mapping[str, float]) -> str:
    build = winner.plan.build
    lines = [_MARK, *map(_launch, winner.plan.launches)]
    lines += [f"Build with: {' '.join(build.options)}"] * bool(build.options)
    if winner.conditions:
        lines += ["It is right only while:", *(f"- {condition}" for condition in winner.conditions)]
    if winner.changes:
        lines += ["What changed:", *(f"- {described(name, text, worth.get(name))}" for name, text in winner.changes)]
    # A line break or a last backslash would let the user's text out of the comment.
    wrapped = (part.rstrip("\\/") for line in lines for part in wrap(line, _WIDTH, subsequent_indent="  "))
    return "".join(f"// {line}\n" for line in wrapped) + f"\n{build.code.define_lines}{build.text}"


def is_saved_source(path: Path) -> bool:
    if not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        return file.readline(len(_MARK) + 4).rstrip() == f"// {_MARK}".encode()
    return False


def described(name: str, text: str, worth: float | None) -> str:
    return f"{name}{f' (worth {worth:.2f}x)' if worth else ''}: {text}"


def _launch(launch: Launch) -> str:
    local = f"local size {_size(launch.local_size)}" if launch.local_size else "the driver's local size"
    offset = f", offset {_size(launch.offset)}" if launch.offset else ""
    return f"Launch {launch.kernel} with global size {_size(launch.global_size)}{offset} and {local}."


def _size(size: Size) -> str:
    return " x ".join(map(str, size))
