"""The capture folders of Intel's Intercept Layer for OpenCL Applications (its docs/capture_single_kernels.md)."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tunekit.errors import DeviceError, InputError
from tunekit.files import read_text
from tunekit.formats.any_driver import arguments_of, may_see_groups
from tunekit.formats.arrays import Array, Arrays, is_zero
from tunekit.formats.raw_memory import IMAGE_3D, arguments_in, image_of
from tunekit.formats.template import MAX_FILE_BYTES, ProblemTemplate, located
from tunekit.opencl.workload import ImageForm
from tunekit.problem.arguments import Image, Local, Sampler
from tunekit.problem.problem import Problem
from tunekit.records import Value
from tunekit.source.code import Code
from tunekit.source.facts import ArgumentFacts
from tunekit.source.text import MAX_SOURCE_BYTES

_ARGUMENT = re.compile(r"Argument(\d+)\.bin|(?:Local|Sampler)(\d+)\.txt")
_MEMORY = re.compile(r"Enqueue_.*_Arg_(\d+)_.*\.(?:bin|raw)|(?:Buffer|Image)(\d+)\.(?:bin|raw)")
"""In Pre and Post; or, from releases that have no such folders, beside the other files."""
_SAMPLER = re.compile(
    r".*COORDS *= *CL_(TRUE|FALSE)\b.*CL_ADDRESS_(NONE|CLAMP_TO_EDGE|CLAMP|REPEAT|MIRRORED_REPEAT)\b"
    r".*CL_FILTER_(NEAREST|LINEAR)\b.*",
    re.DOTALL,
)
_IMAGE_FIELDS = "width, height, depth, pixel size, row pitch, slice pitch, channel type, channel order and image type"
_IMAGE_FIELD_COUNT = 9


class InterceptCapture(ProblemTemplate):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def sizes(self) -> dict[str, Value]:
        return {}

    def problem(self, sizes: Mapping[str, Value]) -> Problem:
        with located(self.folder):
            whole, local, offset = self._ranges()
            kernel, options = self._kernel_name(), self._options()
            bare = Problem(self._source(), kernel, (), whole, global_offset=offset, build_options=options)
            code = Code(bare.text({}), tuple(bare.options))
            args, expected = _Arguments(self.folder, arguments_of(code, kernel)).read()
            if may_see_groups(code, kernel):
                return replace(bare, args=args, expected=expected, local_size=local or "driver")
            return replace(bare, args=args, expected=expected, baseline_local_size=local)

    def _source(self) -> str:
        if not (path := self.folder / "kernel.cl").exists():
            raise InputError(
                "it has no kernel.cl, as when the program loads a binary or SPIR-V; tuning needs the source, so copy "
                "it there under that name"
            )
        return read_text(path, MAX_SOURCE_BYTES).replace("\0", "")  # The C string's last byte is written too.

    def _kernel_name(self) -> str:
        earlier = self.folder / "knlName.txt"
        path = earlier if earlier.exists() else self.folder / "kernelName.txt"
        if not (name := _text(path)).isidentifier():
            raise InputError(f"{path.name} should hold the kernel's name, not {name!r:.60}")
        return name

    def _options(self) -> list[str]:
        """The program's own text stays in one piece, so that its quotes reach the compiler."""
        lines = _text(self.folder / "buildOptions.txt").splitlines()
        return [*filter(str.strip, lines), f"-I{self.folder.absolute()}"]

    def _ranges(self) -> tuple[list[int], list[int] | None, list[int]]:
        """A local size of zeros stands for the driver's choice."""
        path = self.folder / "worksizes.txt"
        rows = [_numbers(line, path) for line in _text(path).splitlines() if line.strip()]
        if len(rows) != 3 or len(set(map(len, rows))) != 1:
            raise InputError(f"{path.name} should have three lines of equal length: global size, local size and offset")
        return rows[0], rows[1] if any(rows[1]) else None, rows[2]


class _Arguments:
    def __init__(self, folder: Path, facts: Sequence[ArgumentFacts]) -> None:
        self._folder, self._facts, self._arrays = folder, facts, Arrays()
        self._before = _memory_files(folder / "Pre" if (folder / "Pre").is_dir() else folder)
        self._after = _memory_files(folder / "Post")
        numbered = [int(found[1] or found[2]) for path in _files(folder) if (found := _ARGUMENT.fullmatch(path.name))]
        self._count = max([*numbered, *self._before, len(facts) - 1]) + 1
        if facts and self._count > len(facts):
            raise InputError(f"it records argument {self._count - 1}, but the kernel takes only {len(facts)}")

    def read(self) -> tuple[list[Any], dict[int, Array]]:
        """The arguments, and the outputs that were recorded."""
        args = {i: self._without_memory(i) for i in range(self._count) if i not in self._before}
        sharing: dict[bytes, list[int]] = defaultdict(list)
        for position in sorted(self._before):  # The value of such an argument is its handle or its base address.
            sharing[self._value(position)].append(position)
        expected: dict[int, Array] = {}
        for positions in sharing.values():
            before = self._memory(positions, self._before[positions[0]])
            args |= before
            if recorded := next((self._after[i] for i in positions if i in self._after), None):
                expected |= self._output(before, recorded)
        return [args[position] for position in range(self._count)], expected

    def _without_memory(self, position: int) -> Any:
        facts = self._facts[position] if self._facts else None
        if (path := self._folder / f"Sampler{position}.txt").exists():
            if not (modes := _SAMPLER.fullmatch(_text(path).upper())):
                raise InputError(f"{path.name} should give a sampler's coordinates, addressing mode and filter mode")
            return Sampler(modes[1] == "TRUE", modes[2].lower(), modes[3].lower())
        if (path := self._folder / f"Local{position}.txt").exists():
            # A null pointer can be passed just as local memory is: with a size and no value.
            return None if facts and facts.kind == "buffer" else Local(_number(path))
        value = self._value(position)
        if facts is None:
            return value
        if facts.kind == "scalar":
            is_number = facts.dtype and facts.lanes == 1 and len(value) == np.dtype(facts.dtype).itemsize
            return np.frombuffer(value, facts.dtype)[0] if is_number else value
        if facts.kind == "buffer" and not any(value):
            return None
        raise InputError(f"the {facts.kind} of argument {position} ({facts.name}) was not recorded; capture it again")

    def _memory(self, positions: Sequence[int], path: Path) -> dict[int, Any]:
        """The arguments that share one buffer or image, with the contents in this file."""
        raw = self._bytes(path)
        if path.suffix == ".raw":
            try:
                return dict.fromkeys(positions, image_of(positions[0], raw, self._image_form(positions[0])))
            except DeviceError as error:
                raise InputError(str(error)) from None
        paths = {position: self._folder / f"SVM_Arg_Offset_{position}.txt" for position in positions}
        offsets = {position: _number(each) if each.exists() else 0 for position, each in paths.items()}
        if (last := max(offsets.values())) >= raw.size:
            raise InputError(f"{path.name} has {raw.size:,} bytes, but an argument starts at byte {last:,} of it")
        first = min(offsets.values())  # A buffer cannot start at just any byte of another, as a pointer can.
        bounds = {position: (offset - first, raw.size - first) for position, offset in offsets.items()}
        return arguments_in(raw[first:], bounds, [each.dtype for each in self._facts] or [None] * self._count)

    def _output(self, before: Mapping[int, Any], recorded: Path) -> dict[int, Array]:
        """Nothing for an input, which an expected output would have restored before each launch."""
        positions = list(before)
        if recorded.stat().st_size != self._before[positions[0]].stat().st_size:
            raise InputError(f"Post/{recorded.name} differs in size from its input; capture it again, or remove Post")
        after = self._memory(positions, recorded)
        position = next(i for i, each in before.items() if isinstance(each, np.ndarray | Image))
        old, new = (each.data if isinstance(each, Image) else each for each in (before[position], after[position]))
        may_write = any(self._facts[i].written for i in positions) if self._facts else False
        # Zeros that stay zeros show nothing, but would count as a result if they were expected.
        is_output = (may_write and not is_zero(new)) or not np.array_equal(old.view(np.uint8), new.view(np.uint8))
        return {position: new} if is_output else {}

    def _image_form(self, position: int) -> ImageForm:
        path = self._folder / f"Image_MetaData_{position}.txt"
        if len(fields := _numbers(_text(path), path)) != _IMAGE_FIELD_COUNT:
            raise InputError(f"{path.name} should hold an image's {_IMAGE_FIELDS}")
        *_, channel_type, order, image_type = fields
        return ImageForm(order, channel_type, image_type, tuple(fields[: 3 if image_type == IMAGE_3D else 2]))

    def _value(self, position: int) -> bytes:
        return self._bytes(self._folder / f"Argument{position}.bin").tobytes()

    def _bytes(self, path: Path) -> Array:
        if not (path.is_file() and (size := path.stat().st_size)):
            raise InputError(f"{path.name} is missing or empty; capture the launch again")
        return self._arrays.raw(path, (size,), np.dtype(np.uint8))


def _files(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None


def _memory_files(folder: Path) -> dict[int, Path]:
    """By argument."""
    files: dict[int, Path] = {}
    for path in _files(folder):
        if (found := _MEMORY.fullmatch(path.name)) and files.setdefault(i := int(found[1] or found[2]), path) != path:
            raise InputError(f"{folder.name} has two files for argument {i}; capture it again, into an empty folder")
    return files


def _text(path: Path) -> str:
    return read_text(path, MAX_FILE_BYTES).replace("\0", "").strip()


def _numbers(text: str, path: Path) -> list[int]:
    if wrong := next((word for word in text.split() if not re.fullmatch("[0-9]{1,19}", word)), None):
        raise InputError(f"{path.name} should hold whole numbers, not {wrong!r:.60}")
    return [int(word) for word in text.split()]


def _number(path: Path) -> int:
    if len(numbers := _numbers(_text(path), path)) != 1:
        raise InputError(f"{path.name} should hold one number, not {len(numbers)}")
    return numbers[0]
