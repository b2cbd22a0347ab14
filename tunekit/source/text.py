"""OpenCL C text made self-contained, so that its digest covers its includes and it can travel to any process."""

import hashlib
import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from tunekit.errors import InputError
from tunekit.files import read_text
from tunekit.source.caching import remember
from tunekit.source.directives import ONCE_GUARD

MAX_SOURCE_BYTES = 16 << 20
_DEEPEST_INCLUDE = 200
"""As in Clang."""

# What is not closed is taken whole, and so is a gap that leads to no directive. Trying again from each later character
# or line would take quadratic time.
_BLOCK_COMMENT = r"/\*.*?(?:\*/|\Z)"
_COMMENT = rf"//[^\n]*|{_BLOCK_COMMENT}"
_QUOTED = r""""(?:\\.|[^"\\\n])*+"?|'\\?"'"""
_BLANK = rf"(?:[ \t]|\\\n|{_BLOCK_COMMENT})"
_INCLUDE = re.compile(
    rf'^{_BLANK}*+#{_BLANK}*+include{_BLANK}*+(?:(?P<opening>["<])(?P<name>[^">\n]+)[">]|(?P<macro>\w+))'
    rf"|^{_BLANK}++|{_COMMENT}|{_QUOTED}",
    re.DOTALL | re.MULTILINE,
)
_COMMENT_OR_QUOTED = re.compile(rf"{_COMMENT}|({_QUOTED})", re.DOTALL)
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


def digest(*parts: object) -> str:
    """A short digest of plain Python values, stable across processes and releases."""
    return hashlib.blake2b(repr(parts).encode(), digest_size=12).hexdigest()


def identifiers(text: str) -> set[str]:
    """Every word outside comments."""
    return set(re.findall(r"[A-Za-z_]\w*", _COMMENT_OR_QUOTED.sub(r" \1", text)))


def split_options(options: Sequence[str]) -> tuple[list[Path], list[str]]:
    """Build options as the folders named by `-I`, and the rest."""
    folders, rest, words = [], [], (word for item in options for word in _options_in(item))
    for word in words:
        if word.startswith("-I"):
            folders.append(_folder(word[2:].strip() or next(words, "")))
        else:
            rest.append(word)
    return folders, rest


def _options_in(item: str) -> list[str]:
    """pyopencl joins the items of a list, so one may hold several options. A folder's name may look like that too."""
    item = item.strip()
    words = re.split(r"\s+(?=-)", item)
    return [item] if len(words) > 1 and os.path.isdir(_folder(item.removeprefix("-I"))) else words  # noqa: PTH112


def _folder(text: str) -> Path:
    return Path(text.strip().strip('"'))


def expand(source: str | Path, folders: Sequence[Path] = ()) -> str:
    """The source with each `#include` replaced by its file. One that is not found is left to the compiler."""
    return expand_and_list(source, folders)[0]


def expand_as_built(source: str, folders: Sequence[Path]) -> str:
    """For a source that a driver has built by itself. Raises `InputError` if that may have included other files."""
    return expand_and_list(source, folders, is_built=True)[0]


def expand_and_list(source: str | Path, folders: Sequence[Path] = (), is_built: bool = False) -> tuple[str, list[str]]:
    """What `expand` gives, and the texts that went into it: the source's, then each file's as it is first included."""
    if isinstance(source, Path):
        text, home = read_text(source, MAX_SOURCE_BYTES), source.parent
    else:
        text, home = source.removeprefix("\ufeff").replace("\r\n", "\n"), Path.cwd()
    if "include" not in text:
        return text, [text]
    spec = find_spec("pyopencl")
    shipped = [Path(spec.origin).parent / "cl"] if spec and spec.origin else []
    # Compilers also look in the current folder, and what they found there would be missing from the digest.
    inliner = _Inliner([*folders, home, *shipped, Path()], folders if is_built else None)
    return inliner.inline(text, home, "<source>", ()), [text, *inliner.files.values()]


class _Inliner:
    def __init__(self, folders: Sequence[Path], drivers_folders: Sequence[Path] | None) -> None:
        """`drivers_folders` are those of `-I`, if the files must be the ones that a driver would choose."""
        self.folders, self._drivers_folders = folders, drivers_folders
        self.size = 0
        self.files: dict[Path, str] = {}
        self._found: dict[tuple[str, Path], Path | None] = {}

    def _find(self, name: str, home: Path) -> Path | None:
        """A name that no file could have is not found."""
        if (name, home) not in self._found:
            self._found[name, home] = _first_file(name, (home, *self.folders))
        return self._found[name, home]

    def _check_rivals(self, name: str, path: Path) -> None:
        """PoCL 3.1 looks in the working folder before those of `-I`, and Intel's runtime mostly after them."""
        if self._drivers_folders is None:
            return
        for rival in (_first_file(name, self._drivers_folders), _first_file(name, [Path()])):
            if rival and rival != path and read_text(rival, MAX_SOURCE_BYTES) != self.files[path]:
                raise InputError(f"drivers differ on whether it includes {path} or {rival}; rename one of them")

    def inline(self, text: str, home: Path, shown: str, parents: tuple[Path, ...]) -> str:
        self.size += len(text) + 100
        if self.size > MAX_SOURCE_BYTES:
            raise InputError(f"the source and its includes exceed the limit of {MAX_SOURCE_BYTES >> 20} MiB")

        line, counted = 1, 0

        def replace(match: re.Match[str]) -> str:
            nonlocal line, counted
            if match["macro"]:
                raise InputError(
                    f"'#include {match['macro']}' names its file through a macro, so an edit to that file could not "
                    "be noticed; choose among plain #include lines with #if"
                )
            name = match["name"]
            if not name or (path := self._find(name, home)) is None:
                return match[0]
            if path in parents:  # Its include guard would empty it.
                return ""
            if len(parents) >= _DEEPEST_INCLUDE:
                raise InputError(f"the includes are nested more than {_DEEPEST_INCLUDE} deep")
            if path not in self.files:
                self.files[path] = read_text(path, MAX_SOURCE_BYTES)
            # Every compiler looks beside the including file first, if the name is in quotes.
            if not (parents and match["opening"] == '"' and _first_file(name, [home])):
                self._check_rivals(name, path)
            raw, name = self.files[path], name.replace("\\", "/")
            body, once = _ONCE.subn("", self.inline(raw, path.parent, name, (*parents, path)))
            body = f'#line 1 "{name}"\n{body}\n'
            if once:
                guard = ONCE_GUARD + digest(raw)
                body = f"#ifndef {guard}\n#define {guard}\n{body}#endif\n"
            line, counted = line + text.count("\n", counted, match.end()), match.end()
            return f'{body}#line {line} "{shown}"\n'

        pieces, end = list[str](), 0
        for match in _includes(text):
            pieces += text[end : match.start()], replace(match)
            end = match.end()
        return "".join([*pieces, text[end:]])


def _first_file(name: str, folders: Sequence[Path]) -> Path | None:
    paths = (folder / name for folder in folders)
    return next((path.resolve() for path in paths if os.path.isfile(path)), None)  # noqa: PTH113


@remember(32)
def _includes(text: str) -> list[re.Match[str]]:
    """A program's source is described again for each of its launches, and a large one takes 10 ms to scan."""
    return [match for match in _INCLUDE.finditer(text) if match.lastgroup]
