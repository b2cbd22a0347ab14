"""T1 problem files: the space of any, and the whole problem of those for OpenCL."""

import json
import math
import re
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tunekit import registry
from tunekit.errors import InputError, TunekitWarning, suggest
from tunekit.files import read_text
from tunekit.formats import t1_schema as keys
from tunekit.formats.arrays import Array, Arrays, Element, element_of, scalar
from tunekit.formats.schema import validate
from tunekit.formats.template import MAX_FILE_BYTES, ProblemTemplate, anchored, located
from tunekit.problem.arguments import Check, Local, Tolerance
from tunekit.problem.expressions import Expression
from tunekit.problem.formulas import Formula
from tunekit.problem.problem import Problem
from tunekit.records import Size, Value
from tunekit.space.listing import Filter, Listing, list_params

_TYPES: dict[str, type] = {"int": int, "uint": int, "float": float, "bool": bool, "string": str}
_STRATEGIES = {"brute_force": "exhaustive", "deterministic": "exhaustive", "random_sample": "random"}
_STRATEGIES |= {"bayes_opt": "bayesian"}
_ATTRIBUTES = {"max_fevals": "ConfigurationCount", "time_limit": "TuningDuration"}


class T1File(ProblemTemplate):
    """`values` and `conditions` are the space. `ProblemSize[0]` becomes the size `ProblemSize_0`, and so on."""

    def __init__(self, path: Path) -> None:
        text = read_text(path, MAX_FILE_BYTES)
        self.path = path
        with located(path):
            try:
                data = json.loads(text)
            except ValueError as error:
                raise InputError(f"this is not valid JSON: {error}") from None
            self.file = validate(keys.T1Document, data)
            self.kernel, space = self.file.KernelSpecification, self.file.ConfigurationSpace
            self.values: dict[str, list[Value]] = {}
            for parameter in space.TuningParameters:
                with located(f"TuningParameters.{parameter.Name}"):
                    if not (parameter.Name.isascii() and parameter.Name.isidentifier()):
                        raise InputError(f"its Name must be a C identifier, not {parameter.Name!r}")
                    if parameter.Name in self.values:
                        raise InputError("it is listed twice; keep one")
                    self.values[parameter.Name] = _values(parameter)
            self.conditions = [self._translate(condition.Expression) for condition in space.Conditions]

    def sizes(self) -> dict[str, Value]:
        return {f"ProblemSize_{axis}": size for axis, size in enumerate(self.kernel.ProblemSize)}

    def listing(self, fixed: Mapping[str, Value] | None = None) -> Listing:
        """The points that meet the conditions, whatever the kernel's language. `fixed` holds parameters still."""
        with located(self.path):
            parts = [part.text for condition in self.conditions for part in Expression(condition).conjuncts()]
            formulas = [Formula(part, f"the condition {part!r}", self.values, self.sizes()) for part in parts]
            values = self.values | {name: [value] for name, value in (fixed or {}).items()}
            return list_params(values, [Filter(formula.names, formula) for formula in formulas])

    def problem(self, sizes: Mapping[str, Value]) -> Problem:
        kernel, sizes, arrays = self.kernel, {**self.sizes(), **sizes}, Arrays()
        with located(self.path):
            if kernel.Language.lower() != "opencl":
                raise InputError(f"KernelSpecification.Language is {kernel.Language}, and tunekit runs only OpenCL")
            args, expected = [], {}
            for position, argument in enumerate(kernel.Arguments):
                with located(f"Arguments[{position}] {argument.Name}".strip()):
                    args.append(self._argument(argument, position, sizes, arrays))
            vectors = {each.Name: i for i, each in enumerate(kernel.Arguments) if each.MemoryType == "Vector"}
            for number, reference in enumerate(kernel.ReferenceArguments):
                with located(f"ReferenceArguments[{number}]"):
                    if (target := reference.TargetName) not in vectors:
                        raise InputError(f"no Vector argument is named {target!r}; {suggest(target, vectors)}")
                    position = vectors[target]
                    like = args[position]
                    expected[position] = self._contents(reference, like.shape, like.dtype, position, sizes, arrays)
            global_size, local_size = self._ranges()
            return Problem(
                self._beside(kernel.KernelFile),
                kernel.KernelName,
                args,
                global_size,
                local_size=local_size,
                params=self.values,
                defaults=self._defaults(),
                constraints=self.conditions,
                build_options=anchored(kernel.CompilerOptions, self._beside("")),
                expected=expected,
                check=_check(kernel.ReferenceArguments),
                sizes=sizes,
            )

    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        limits = list(self.file.Budget)
        if search := self.file.Search:
            options["strategy"] = _STRATEGIES.get(search.Name.lower(), search.Name.lower())
            if options["strategy"] not in registry.plugins("strategies"):
                self._warn(f"tunekit has no search named {search.Name!r}, and uses 'bayesian'")
                options["strategy"] = "bayesian"
            for attribute in search.Attributes:
                if kind := _ATTRIBUTES.get(attribute.Name):
                    with located(f"{self.path}: Search.Attributes.{attribute.Name}"):
                        limits.append(validate(keys.T1Limit, {"Type": kind, "BudgetValue": attribute.Value}))
                else:
                    self._warn(f"the search attribute {attribute.Name!r} is not used")
        for limit in limits:
            name, value = "time_limit_s", limit.BudgetValue
            if limit.Type == "ConfigurationFraction" and value > 1:
                raise InputError(f"{self.path}: Budget: a ConfigurationFraction is at most 1, not {value:g}")
            if limit.Type != "TuningDuration":
                scale = len(self.listing().codes) if limit.Type == "ConfigurationFraction" else 1
                name, value = "budget", max(math.ceil(round(value * scale, 6)), 1)
            options[name] = min(value, options.get(name, value))
        return options

    def _warn(self, message: str) -> None:
        warnings.warn(f"{self.path}: {message}", TunekitWarning, stacklevel=3)

    def _beside(self, name: str) -> Path:
        return self.path.absolute().parent / name.replace("\\", "/")

    def _translate(self, text: str) -> str:
        """T1's `ProblemSize[0]`, and its `max(name)` over a parameter's values, in our own expressions."""

        def extreme(match: re.Match[str]) -> str:
            values: Any = self.values.get(match[2])
            return f"({(max if match[1] == 'max' else min)(values)!r})" if values else match[0]

        text = re.sub(r"\bProblemSize\s*\[\s*(\d)\s*\]", r"ProblemSize_\1", text)
        return re.sub(r"\b(max|min)\s*\(\s*(\w+)\s*\)", extreme, text)

    def _defaults(self) -> dict[str, Value]:
        """`Default` is outside the schema and often out of date, so it counts only where it is legal."""
        stated = {p.Name: p.Default for p in self.file.ConfigurationSpace.TuningParameters}
        defaults = {
            name: value for name in stated for value in self.values[name] if stated[name] in (value, str(value))
        }
        return defaults if defaults and len(self.listing(defaults).codes) else {}

    def _ranges(self) -> tuple[list[str], list[str]]:
        whole, local = (
            [*map(self._translate, dict(e).values())] for e in (self.kernel.GlobalSize, self.kernel.LocalSize)
        )
        while len(whole) > 1 and whole[-1] == local[-1] == "1":
            del whole[-1], local[-1]
        if self.kernel.GlobalSizeType != "OpenCL":  # It counts groups.
            whole = [f"({groups}) * ({size})" for groups, size in zip(whole, local, strict=True)]
        return whole, local

    def _argument(self, argument: keys.T1Argument, position: int, sizes: Mapping[str, Value], arrays: Arrays) -> Any:
        element = _element(argument)
        if argument.MemoryType == "Symbol":
            raise InputError("OpenCL has no Symbol arguments; pass it as a Vector")
        if argument.MemoryType == "Scalar":
            if argument.FillType == "Constant" and argument.FillValue is None:
                raise InputError("FillValue is missing; add it")
            return scalar(self._contents(argument, (element.lanes,), element.dtype, position, sizes, arrays), element)
        if argument.Size is None:
            raise InputError("Size is missing; add the number of elements")
        size = self._translate(argument.Size)
        if argument.MemoryType == "Local":
            return Local(f"({size}) * {element.nbytes}")
        constants = {name: values[0] for name, values in self.values.items() if len(values) == 1} | dict(sizes)
        if varying := Expression(size).names & self.values.keys() - constants.keys():
            raise InputError(f"Size cannot vary with a parameter; write max({min(varying)})")
        shape = element.shape((Formula(size, "Size", (), constants).extent({}),))
        return self._contents(argument, shape, element.dtype, position, sizes, arrays)

    def _contents(
        self,
        contents: keys.T1Contents,
        shape: Size,
        dtype: Any,
        position: int,
        sizes: Mapping[str, Value],
        arrays: Arrays,
    ) -> Array:
        if contents.FillType == "Constant":
            return arrays.constant(shape, dtype, contents.FillValue)
        if contents.FillType == "Random":
            seed = position if contents.RandomSeed is None else contents.RandomSeed
            return arrays.random(shape, dtype, (0, contents.FillValue) if contents.FillValue else None, seed)
        if contents.FillType in ("Script", "BinaryHDF"):
            raise InputError(f"FillType {contents.FillType} is not supported; save the data and use BinaryRaw")
        if contents.DataSource is None:
            raise InputError(f"DataSource is missing; FillType {contents.FillType} needs it")
        if contents.FillType == "BinaryRaw":
            return arrays.raw(self._beside(contents.DataSource), shape, dtype)
        return arrays.computed(shape, dtype, self._translate(contents.DataSource), sizes)


def _values(parameter: keys.TuningParameter) -> list[Value]:
    values, kind = Expression(parameter.Values)({"true": True, "false": False}), _TYPES[parameter.Type]
    if not isinstance(values, list) or not values:
        raise InputError(f'Values must give a list of at least one value, such as "[1, 2]", not {values!r:.60}')
    for value in values:
        if kind is str:
            fits = isinstance(value, str)
        else:
            fits = isinstance(value, int | float) and abs(value) < 2**63 and (kind is float or kind(value) == value)
        if not fits or (parameter.Type == "uint" and value < 0):
            raise InputError(f"{value!r:.60} is not of its Type, {parameter.Type}")
    return list(dict.fromkeys(map(kind, values)))


def _element(argument: keys.T1Argument) -> Element:
    if argument.Type == "float16":  # T1's names are OpenCL's, so this is a vector.
        return Element(np.dtype(np.float32), 16)
    if argument.Type != "custom":
        return element_of(argument.Type)
    if argument.TypeSize is None:
        raise InputError("TypeSize is missing; a custom Type needs its size in bytes")
    return Element(np.dtype(np.uint8), argument.TypeSize)


def _check(references: list[keys.T1Reference]) -> Check:
    stated = {(each.ValidationMethod, each.ValidationThreshold) for each in references}
    if len(stated) > 1:
        raise InputError("ReferenceArguments: give them all the same ValidationMethod and ValidationThreshold")
    method, threshold = stated.pop() if stated else ("", None)
    if threshold is None:
        return Tolerance()
    if method == "AbsoluteDifference":
        return partial(_total_difference_within, threshold)
    return Tolerance(0, threshold) if method == "SideBySideComparison" else Tolerance(threshold, 0)


def _total_difference_within(threshold: float, output: Array, reference: Array) -> bool:
    return bool(np.abs(np.subtract(output.ravel(), reference.ravel(), dtype=float)).sum() <= threshold)
