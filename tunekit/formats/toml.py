"""TOML problem files: everything in a `Problem` that is data."""

import itertools
import math
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tunekit.errors import InputError, suggest
from tunekit.files import read_text
from tunekit.formats import toml_schema as keys
from tunekit.formats.arrays import COMPLEX_PARTS, Array, Arrays, convert, element_of, scalar, scalar_from_bytes
from tunekit.formats.schema import validate
from tunekit.formats.template import MAX_FILE_BYTES, ProblemTemplate, anchored, located
from tunekit.problem.arguments import Image, Local, Sampler, Scalar, Scratch, SubBuffer, Tolerance
from tunekit.problem.expected import ReferenceKernel
from tunekit.problem.expressions import Expression
from tunekit.problem.formulas import Formula
from tunekit.problem.problem import Problem, Step
from tunekit.records import Size, Value
from tunekit.source.text import MAX_SOURCE_BYTES

MAX_SWEEP = 10_000
_FILLS = {"zeros": 0, "ones": 1}


class TomlFile(ProblemTemplate):
    def __init__(self, path: Path) -> None:
        text = read_text(path, MAX_FILE_BYTES)
        self.path = path
        with located(path):
            try:
                data = tomllib.loads(text)
            except ValueError as error:
                raise InputError(f"this is not valid TOML: {error}") from None
            if data.get("version", keys.VERSION) != keys.VERSION:
                raise InputError(f"version: this tunekit reads {keys.VERSION}, not {data['version']!r}; upgrade it")
            self.file = validate(keys.FileKeys, data)

    def sizes(self) -> dict[str, Value]:
        with located(self.path):
            return self._sizes({})

    def problem(self, sizes: Mapping[str, Value]) -> Problem:
        with located(self.path):
            return _Builder(self.file, self.path.absolute().parent, self._sizes(sizes)).problem()

    def options(self) -> dict[str, Any]:
        return self.file.tune.model_dump(exclude_none=True) if self.file.tune else {}

    def sweep(self) -> list[dict[str, Value]]:
        rows: list[dict[str, Value]] = []
        with located(f"{self.path}: sweep"):
            for table in self.file.sweep or [{}]:
                lists = [self._swept(name, specs) for name, specs in table.items()]
                if len(rows) + math.prod(map(len, lists)) > MAX_SWEEP:
                    raise InputError(f"it exceeds the limit of {MAX_SWEEP:,} problems")
                rows += [dict(zip(table, values, strict=True)) for values in itertools.product(*lists)]
        return list({frozenset(row.items()): row for row in rows}.values())

    def _swept(self, name: str, specs: Sequence[Value]) -> list[Value]:
        if name not in self.file.sizes:
            raise InputError(f"{name!r} is not in [sizes]; {suggest(name, self.file.sizes)}")
        values: list[Value] = []
        for spec in specs:
            value = _evaluate(spec, {})
            values += map(_number, value if isinstance(value, list) else [value])
            if len(values) > MAX_SWEEP:
                break
        if not values:
            raise InputError(f"{name} needs at least one value")
        return values

    def _sizes(self, changed: Mapping[str, Value]) -> dict[str, Value]:
        sizes: dict[str, Value] = {}
        for name, spec in self.file.sizes.items():
            with located(f"sizes.{name}"):
                sizes[name] = _number(changed[name] if name in changed else _evaluate(spec, sizes))
        return sizes


def _evaluate(spec: Any, names: Mapping[str, Any]) -> Any:
    return Expression(spec)(names) if isinstance(spec, str) else spec


def _number(value: object) -> Value:
    if not isinstance(value, int | float):
        raise InputError(f"should be a number, not {value!r:.60}")
    return value


def _from_hex(text: str) -> bytes:
    try:
        if raw := bytes.fromhex(text):
            return raw
    except ValueError:
        pass
    raise InputError(f'bytes takes two hexadecimal digits for each byte, such as "2a00 0000", not {text!r:.60}')


class _Builder:
    """Makes the problem of one file at one set of sizes."""

    def __init__(self, file: keys.FileKeys, folder: Path, sizes: Mapping[str, Value]) -> None:
        self.file, self.folder, self.sizes = file, folder, sizes
        self.arrays = Arrays()
        self.positions: dict[str, int] = {}
        self.memory: dict[int, Array | Image] = {}
        """The whole of each array or image so far, by position."""
        self.named: dict[str, Any] = dict(sizes)
        """What a fill can read: the sizes, and the arrays and numbers made so far."""

    def problem(self) -> Problem:
        file = self.file
        params = {}
        for name, values in file.params.items():
            with located(f"params.{name}"):
                params[name] = _evaluate(values, self.sizes)
        args, expected = [], {}
        for position, argument in enumerate(file.args):
            with located(self._key(position)):
                args.append(self._argument(argument, position))
        for position, argument in enumerate(file.args):
            if argument.expected:
                with located(f"{self._key(position)}.expected"):
                    like = args[position].data if argument.image else args[position]
                    expected[position] = self._contents(argument.expected, like.shape, like.dtype, position)
        steps = []
        for number, step in enumerate(file.steps):
            with located(f"steps[{number}]"):
                positions = [self._position(each) for each in step.args]
                ranges = self._ranges(step)
                steps.append(Step(step.kernel, positions, when=step.when, local_memory=step.local_memory, **ranges))
        with located("harmless_scalars"):
            harmless = [self._scalar_position(each) for each in file.harmless_scalars]
        source = self.folder / file.source
        return Problem(
            read_text(source, MAX_SOURCE_BYTES, exact=True) if file.exact_source else source,
            file.kernel or steps,
            args,
            **self._ranges(file),
            baseline_local_size=file.baseline_local_size,  # type: ignore[arg-type]
            bounds_checked=file.bounds_checked,
            params=params,
            macros=file.macros,
            derived=file.derived,
            defaults=file.defaults,
            constraints=file.constraints,
            build_options=[*anchored(file.build_options, self.folder), *self._environment_options()],
            expected=self._reference(file.expected) if file.expected else expected,
            check=Tolerance(**dict(file.tolerance or {})),
            sizes=self.sizes,
            metrics=file.metrics,
            operation=file.operation,
            config_id=file.config_id,
            right_at_every_size=file.right_at_every_size,
            harmless_scalars=harmless,
            rewrite=file.rewrite,
        )

    def _reference(self, given: keys.ReferenceKeys) -> ReferenceKernel:
        with located("expected"):
            return ReferenceKernel(
                given.kernel,
                None if given.source is None else self.folder / given.source,
                args=None if given.args is None else [self._position(each) for each in given.args],
                global_size=given.global_size,
                local_size=None if given.local_size == ["driver"] else given.local_size,
            )

    def _environment_options(self) -> list[str]:
        """A problem adds the variable's options by itself, and they must not count twice."""
        words = self.file.environment_options.split()
        return [] if words == os.environ.get("PYOPENCL_BUILD_OPTIONS", "").split() else words

    def _key(self, position: int) -> str:
        name = self.file.args[position].name
        return f"args[{position}]" + (f" ({name})" if name else "")

    def _position(self, argument: int | str) -> int:
        if isinstance(argument, str) and argument not in self.positions:
            raise InputError(f"no argument is named {argument!r}; {suggest(argument, self.positions)}")
        return self.positions[argument] if isinstance(argument, str) else argument

    def _scalar_position(self, argument: int | str) -> int:
        position, count = self._position(argument), len(self.file.args)
        if not 0 <= position < count:
            raise InputError(f"there is no argument {position}; there are {count}, counted from 0")
        if self.file.args[position].value is None and self.file.args[position].bytes is None:
            raise InputError(f"{self._key(position)} is not a scalar; name only arguments that have a 'value'")
        return position

    def _ranges(self, section: keys.FileKeys | keys.StepKeys) -> dict[str, Any]:
        with located("global_offset"):
            offset = section.global_offset and [_number(_evaluate(each, self.sizes)) for each in section.global_offset]
        local = "driver" if section.local_size == ["driver"] else section.local_size
        return {"global_size": section.global_size, "local_size": local, "global_offset": offset}

    def _extent(self, spec: Value, key: str) -> int:
        if isinstance(spec, str) and (varying := Expression(spec).names & self.file.params.keys()):
            raise InputError(f"{key} cannot depend on the parameter {min(varying)}; make room for its largest value")
        return Formula(spec, key, (), self.sizes).extent({})

    def _argument(self, argument: keys.ArgumentKeys, position: int) -> Any:
        if argument.name is not None and self.positions.setdefault(argument.name, position) != position:
            raise InputError("an earlier argument has this name; choose another")
        if argument.null:
            return None
        if argument.bytes is not None:
            return scalar_from_bytes(_from_hex(argument.bytes), element_of(argument.type) if argument.type else None)
        if argument.same_as is not None:
            return self._part(argument, position, self._earlier_memory(argument.same_as))
        if argument.sampler:
            return Sampler(**dict(argument.sampler))
        if argument.local is not None:
            return Local(f"({argument.local}) * {element_of(argument.type or '').nbytes}")
        if argument.scratch is not None:
            count = self._extent(argument.scratch, "scratch")
            return Scratch(self.arrays.reserve(count * element_of(argument.type or "").nbytes))
        made = self._array(argument, position) if argument.value is None else self._scalar(argument)
        if argument.name and argument.name not in self.sizes and not isinstance(made, Scalar | bytes):
            self.named[argument.name] = made.item() if getattr(made, "ndim", None) == 0 else made
        if argument.value is not None:
            return made
        return self._part(argument, position, Image(made, **dict(argument.image)) if argument.image else made)

    def _earlier_memory(self, argument: int | str) -> Array | Image:
        with located("same_as"):
            if (position := self._position(argument)) not in self.memory:
                raise InputError(f"{argument!r} is not an array or an image that comes before this argument")
            return self.memory[position]

    def _part(self, argument: keys.ArgumentKeys, position: int, whole: Array | Image) -> Any:
        self.memory[position] = whole
        if argument.part is None:
            return whole
        with located("part"):
            if isinstance(whole, Image):
                raise InputError("only an array has parts, and this is an image")
            start, stop = (_evaluate(bound, self.sizes) for bound in argument.part)
            return SubBuffer(whole, start, stop)

    def _scalar(self, argument: keys.ArgumentKeys) -> Any:
        specs = argument.value or []
        if argument.type in COMPLEX_PARTS:
            if len(specs) != 2:
                raise InputError("a complex number takes its real and its imaginary part, as in value = [1, 0]")
            parts = [_number(_evaluate(spec, self.sizes)) for spec in specs]
            return np.frombuffer(scalar(parts, element_of(COMPLEX_PARTS[argument.type])), argument.type)[0]
        element = None if argument.type is None else element_of(argument.type)
        if len(specs) == 1 and Formula(specs[0], "value", self.file.params, self.sizes).names:
            return Scalar(specs[0])
        values = [_number(_evaluate(spec, self.sizes)) for spec in specs]
        if element is None and len(values) != 1:
            raise InputError('a list of values needs a vector type, such as type = "float4"')
        return scalar(values, element) if element else values[0]

    def _array(self, argument: keys.ArgumentKeys, position: int) -> Array:
        shape = tuple(self._extent(spec, "shape") for spec in argument.shape or ())
        element = None if argument.type is None else element_of(argument.type)
        shape = element.shape(shape) if element and shape else shape
        return self._contents(argument, shape, element and element.dtype, position)

    def _contents(self, contents: keys.ContentsKeys, shape: Size, dtype: Any, position: int) -> Array:
        if contents.file is not None:
            array = self.arrays.npy(self.folder / contents.file)
            if shape and array.size != math.prod(shape):
                raise InputError(f"{contents.file} has the shape {array.shape}, but the argument has {shape}")
            array = array.reshape(shape or array.shape)
            return array if dtype is None or dtype == array.dtype else convert(array, dtype)
        fill = contents.fill or 0
        word = str(fill).strip().lower()
        if word == "random":
            bounds = contents.range and [_number(_evaluate(bound, self.sizes)) for bound in contents.range]
            return self.arrays.random(shape, dtype, bounds, position if contents.seed is None else contents.seed)
        if not isinstance(fill, str) or word in _FILLS:
            return self.arrays.constant(shape, dtype, _FILLS.get(word, fill))
        if fill.isidentifier() and fill not in ("i", *self.named):
            raise InputError(f"there is no fill {fill!r}; {suggest(fill, ['random', 'i', *_FILLS, *self.named])}")
        return self.arrays.computed(shape, dtype, fill, self.named)
