"""What to tune: kernels, their arguments, and the parameters and ranges that may vary."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tunekit.errors import InputError, suggest
from tunekit.problem.arguments import Check, Local, Scalar, Tolerance, kind_of
from tunekit.problem.expected import Expected, ReferenceKernel, ReferenceLaunch, by_position, source_of
from tunekit.problem.expressions import Expression
from tunekit.problem.formulas import LOCAL_NAMES, Formula, Metric, Quantity, Spec
from tunekit.problem.inputs import check_text, listed, option_words, parameter_values, plain_value, read_iterators
from tunekit.problem.macros import Macros, macros_for
from tunekit.records import Config, Size, Value
from tunekit.source.text import digest, expand, split_options

Range = Spec | Sequence[Spec]


@dataclass(frozen=True)
class Step:
    """One of several kernels that are timed as a unit. `args` are positions in the problem's arguments."""

    kernel: str
    args: Sequence[int]
    global_size: Range
    local_size: Range | Literal["driver"] | None = None
    """The first step that leaves it out has it searched; later ones get the driver's."""
    _: KW_ONLY
    global_offset: Sequence[int] | None = None
    when: Spec = True
    """Configurations for which this is false skip the step, so parameters can choose among kernels."""
    local_memory: Spec | None = None
    """The bytes of local memory that the kernel declares. Configurations that a device cannot hold are not built."""

    def __post_init__(self) -> None:
        read_iterators(self)


@dataclass(frozen=True)
class Stage:
    """A `Step`, checked and with its formulas parsed."""

    kernel: str
    args: tuple[int, ...]
    global_size: tuple[Formula, ...]
    local_size: tuple[Formula, ...] | None
    searched: bool
    offset: Size | None
    when: Formula
    local_memory: Formula | None = None


@dataclass(eq=False, repr=False)
class Problem:
    """A kernel, its arguments and what may vary. Tuning never changes the arguments.

    >>> Problem(source, "transpose", args=[a, b, width, height], global_size=(width, height))

    Sizes and constraints are numbers, expressions or functions of `params` and `sizes`. To change a field, use
    `dataclasses.replace`.
    """

    source: str | Path | Callable[..., str]
    """OpenCL C text, the path of a file, or a function of the parameters that returns text."""
    kernel: str | Sequence[Step]
    args: Sequence[Any] = ()
    global_size: Range | None = None
    _: KW_ONLY
    local_size: Range | Literal["driver"] | None = None
    """Leave it out to have it searched."""
    baseline_local_size: int | Sequence[int] | None = None
    """For a searched local size: the one to beat, and to check against, in place of the driver's choice."""
    global_offset: Sequence[int] | None = None
    bounds_checked: bool = False
    """Declares that the kernel ignores work-items outside its data, so the global size may be rounded up."""
    params: Mapping[str, Iterable[Value]] = field(default_factory=dict)
    """The values to try for each macro."""
    macros: Collection[str] | None = None
    """The parameters that become macros. By default all do, but one whose name the source uses for something else."""
    derived: Mapping[str, Spec] = field(default_factory=dict)
    """More macros, as formulas of the parameters and sizes: `{"AREA": "BX * BY"}`."""
    defaults: Mapping[str, Value] = field(default_factory=dict)
    """The baseline's parameters. Those left out take their first legal values."""
    constraints: Sequence[Spec] = ()
    build_options: str | Sequence[str] = ()
    expected: Expected = field(default_factory=dict)
    """Right outputs by argument position, a function of the arguments that gives them, or a `ReferenceKernel`.

    Without them, outputs are compared with the baseline's.
    """
    check: Check = field(default_factory=Tolerance)
    sizes: Mapping[str, Value] = field(default_factory=dict)
    """Named constants for formulas, stored with the results so that other shapes can learn from them."""
    metrics: Mapping[str, Spec] = field(default_factory=dict)
    """Derived figures, which may also use `time_ms`: `{"GB/s": "8 * n / time_ms / 1e6"}`."""
    operation: str = ""
    """What the kernel computes, such as `gemm`, for static and learned rules."""
    config_id: str | None = None
    """The name of this launch in Arm's table files."""
    right_at_every_size: bool = False
    """Declares that every legal configuration is right at any sizes and scalars, so a `Tuner` need not check one."""
    harmless_scalars: Sequence[int] = ()
    """Positions of integer scalars, such as a seed, whose value cannot make a right configuration wrong."""
    rewrite: bool | Collection[str] = False
    """Whether rewrites of the kernel's source are searched too: all of them, or those named."""

    def __post_init__(self) -> None:
        read_iterators(self)
        self._check_containers()
        self.args = tuple(self.args)
        self.sizes = {name: plain_value(value, f"size {name}") for name, value in self.sizes.items()}
        self.values = {name: parameter_values(name, values, self.sizes) for name, values in self.params.items()}
        self.params = self.values
        self._check_defaults()
        self._check_macros()
        self.derivations = {name: self._formula(spec, f"derived macro {name}") for name, spec in self.derived.items()}
        self._read_options()
        check_text(self.config_id, "config_id")
        check_text(self.operation, "operation")
        self._generator = self._formula(self.source, "source") if callable(self.source) else None
        self._text = "" if callable(self.source) else self._expand(self.source)
        self.stages = self._stages()
        self.main = next((stage for stage in self.stages if stage.searched), self.stages[0])
        """The stage whose local size a `Config` holds."""
        self.first_local_size = self._first_local_size()
        """`baseline_local_size` as a tuple, or None."""
        self.variables = self._variables()
        """The formulas of local-memory sizes and computed scalars, by argument position."""
        self.conditions = self._conditions()
        self.figures = {
            n: Metric(spec, f"metric {n}", self.first_params, self.sizes) for n, spec in self.metrics.items()
        }
        """The metrics, as formulas."""
        if not (isinstance(self.check, Tolerance) or callable(self.check)):
            raise InputError("check must be a tunekit.Tolerance or a function of (output, reference)")
        self.expected = self.outputs = by_position(self.expected, self.args, self.check)
        """`expected`, by argument position whichever way it was given."""
        self._check_harmless()
        self.rewrites = rewrite_names(self.rewrite)
        """The names of the rewrites that may be tried."""
        ranges = [f for stage in self.stages for f in (*stage.global_size, *(stage.local_size or ()), stage.when)]
        self.launch_formulas = [*ranges, *self.variables.values()]
        readers = [*self.launch_formulas, *self.derivations.values(), *filter(None, [self._generator])]
        self.used_outside_source = frozenset(name for formula in readers for name in formula.names)
        """The parameters that a size, a derived macro or the source's function reads."""
        kernels = {each for each in map(source_of, self.outputs.values()) if isinstance(each, ReferenceKernel)}
        self.reference_launches = {kernel: self._reference_launch(kernel) for kernel in kernels}

    @property
    def name(self) -> str:
        return "+".join(dict.fromkeys(stage.kernel for stage in self.stages))

    @property
    def has_variants(self) -> bool:
        """Whether anything but the local size can vary."""
        return bool(self.values or self.rewrites)

    @property
    def keeps_bits(self) -> bool:
        """Whether no bit of its output may change: with rewrites, with no tolerance, or with a program's buffers."""
        is_bare = any(
            hasattr(arg, "int_ptr") and kind_of(arg) == "buffer" and not hasattr(arg, "dtype") for arg in self.args
        )
        return bool(self.rewrites) or self.check == Tolerance(0, 0) or (is_bare and self.check == Tolerance())

    @property
    def first_params(self) -> dict[str, Value]:
        """Each parameter's default, or else its first value. Unlike the baseline's, they may break a constraint."""
        return {name: self.defaults.get(name, values[0]) for name, values in self.values.items()}

    @property
    def hidden_sizes(self) -> frozenset[str]:
        """The named sizes that its source or launches depend on, and that the main global size does not tell."""
        others = [formula for formula in self.launch_formulas if formula not in self.main.global_size]
        read = {name for formula in (*others, *filter(None, [self._generator])) for name in formula.sizes_read}
        return frozenset(read).difference(formula.plain_size for formula in self.main.global_size)

    def macros_of(self, params: Mapping[str, Value], text: str) -> Macros:
        """What is defined before `text`, the source for these parameters."""
        chosen = {name: value for name, value in params.items() if self.macros is None or name in self.macros}
        chosen |= {name: plain_value(formula(params), formula.what) for name, formula in self.derivations.items()}
        return macros_for(text, self.options, chosen, self.used_outside_source if self.macros is None else ())

    def text(self, params: Mapping[str, Value]) -> str:
        """The source for these parameters, with its includes in place."""
        return self._text if self._generator is None else self._expand(self._generator(params))

    def stamp(self, config: Config) -> str:
        """A digest of what no key covers: what the problem's Python functions give for `config`, and its types."""
        scope = scope_of(config)
        given: list[object] = [float(formula(scope)) for formula in self.launch_formulas if formula.is_function]
        given += sorted(name for name, value in config.own_params.items() if isinstance(value, float))  # 1.0 == 1
        if self._generator is not None:
            given.append(self.text(config.params))
        given += [
            plain_value(self.derivations[name](scope), name) for name, spec in self.derived.items() if callable(spec)
        ]
        return digest(*given) if given else ""

    def __repr__(self) -> str:
        return f"<Problem {self.name}: {len(self.args)} arguments, parameters {list(self.values)}>"

    def _check_containers(self) -> None:
        if not isinstance(self.args, Iterable) or hasattr(self.args, "shape"):
            raise InputError(f"args must be a list of the kernel's arguments, not {type(self.args).__name__}")
        for name in ("params", "derived", "defaults", "sizes", "metrics"):
            if not isinstance(given := getattr(self, name), Mapping):
                raise InputError(f"{name} must be a dictionary by name, not {type(given).__name__}")
            if not all(isinstance(key, str) for key in given):
                raise InputError(f"the keys of {name} must be names, not {list(given)}")

    def _read_options(self) -> None:
        own, inherited = option_words(self.build_options), os.environ.get("PYOPENCL_BUILD_OPTIONS", "").split()
        self.include_folders, self.options = split_options([*own, *inherited])
        self.own_options = split_options(own)[1]
        """`options` without those of the environment."""
        check_text(" ".join(self.options), "build_options")

    def _conditions(self) -> list[Formula]:
        """The constraints, with each `a and b` taken apart, so that a part can filter as soon as its names are set."""
        parts: list[Spec] = []
        for given in listed(self.constraints):
            parts += [each.text for each in Expression(given).conjuncts()] if isinstance(given, str) else [given]
        return [self._formula(part, f"constraint {_name(part)}", LOCAL_NAMES) for part in parts]

    def _expand(self, source: object) -> str:
        if not isinstance(source, str | Path):
            raise InputError(f"source must be OpenCL C text or a pathlib.Path, not {type(source).__name__}")
        if isinstance(source, str) and re.fullmatch(r"[^\n(#]+\.\w{1,3}", source):
            raise InputError(f"source {source!r} looks like a file name; pass it as a pathlib.Path")
        if not (text := expand(source, self.include_folders)).strip():
            raise InputError(f"{source if isinstance(source, Path) else 'the source'} is empty")
        check_text(text, "the source")
        return text

    def _formula(self, spec: Spec, what: str, extra: Sequence[str] = ()) -> Formula:
        return Formula(spec, what, self.values, self.sizes, extra)

    def _quantity(self, spec: Spec, what: str, extra: Sequence[str] = ()) -> Formula:
        return Quantity(spec, what, self.values, self.sizes, extra)

    def _check_defaults(self) -> None:
        for name, value in self.defaults.items():
            if name not in self.values:
                raise InputError(f"defaults names {name!r}, which is not a parameter; {suggest(name, self.values)}")
            if value not in self.values[name]:
                raise InputError(f"the default {name}={value!r} is not among that parameter's values")

    def _stages(self) -> tuple[Stage, ...]:
        if isinstance(self.kernel, str):
            if self.global_size is None:
                raise InputError("a problem needs a global_size")
            positions = range(len(self.args))
            steps = [Step(self.kernel, positions, self.global_size, self.local_size, global_offset=self.global_offset)]
        else:
            steps = listed(self.kernel)
            if not steps or not all(isinstance(step, Step) for step in steps):
                raise InputError("kernel must be a kernel's name, or a list of tunekit.Step")
            if any(given is not None for given in (self.global_size, self.local_size, self.global_offset)):
                raise InputError("with several steps, each Step holds its own sizes and offset")
        searched = next((step for step in steps if step.local_size is None), None)
        return tuple(self._stage(step, step is searched) for step in steps)

    def _stage(self, step: Step, searched: bool) -> Stage:
        if not isinstance(step.kernel, str):
            raise InputError(f"a kernel's name must be text, not {step.kernel!r}")
        positions = tuple(listed(step.args))
        if not all(isinstance(i, int) and 0 <= i < len(self.args) for i in positions):
            raise InputError(f"the args of step {step.kernel} must be positions among the {len(self.args)} arguments")
        global_size = self._range(step.global_size, "global_size")
        fixed = step.local_size is not None and not (isinstance(step.local_size, str) and step.local_size == "driver")
        local_size = self._range(step.local_size, "local_size") if fixed else None
        offset = None if step.global_offset is None else tuple(np.atleast_1d(step.global_offset).tolist())
        for what, given in (("local_size", local_size), ("global_offset", offset)):
            if given is not None and len(given) != len(global_size):
                raise InputError(f"{what} has {len(given)} dimension(s), but global_size has {len(global_size)}")
        if offset and not all(isinstance(start, int) and start >= 0 for start in offset):
            raise InputError(f"global_offset must hold whole numbers of at least 0, not {offset}")
        when = self._formula(step.when, f"'when' of step {step.kernel}")
        offset = offset if offset and any(offset) else None
        what = f"local_memory of step {step.kernel}"
        memory = None if step.local_memory is None else self._quantity(step.local_memory, what)
        return Stage(step.kernel, positions, global_size, local_size, searched, offset, when, memory)

    def _first_local_size(self) -> Size | None:
        if self.baseline_local_size is None:
            return None
        if not self.main.searched:
            raise InputError("baseline_local_size is for a local size that is searched; leave local_size out")
        formulas = self._range(self.baseline_local_size, "baseline_local_size")
        if len(formulas) != len(self.main.global_size) or any(formula.names for formula in formulas):
            raise InputError(f"baseline_local_size must be {len(self.main.global_size)} number(s), as global_size is")
        return tuple(formula.extent({}) for formula in formulas)

    def _range(self, given: Any, what: str) -> tuple[Formula, ...]:
        specs = listed(given)
        if not 1 <= len(specs) <= 3:
            raise InputError(f"{what} must have 1 to 3 dimensions, not {len(specs)}")
        formulas = tuple(self._quantity(spec, f"{what}[{axis}]") for axis, spec in enumerate(specs))
        for formula in formulas:
            if not formula.names:
                formula.extent({})
        return formulas

    def _variables(self) -> dict[int, Formula]:
        variables = {}
        for position, argument in enumerate(self.args):
            kind, what = kind_of(argument), f"argument {position}"
            if kind is None:
                raise InputError(
                    f"{what} is a {type(argument).__name__}; pass a NumPy array, a number, or a tunekit.Local, "
                    "Image, Sampler, Scalar, Scratch or SubBuffer"
                )
            if isinstance(argument, np.ndarray) and (argument.dtype.hasobject or not argument.size):
                raise InputError(f"{what} must be an array of numbers with at least one element")
            if kind == "local":
                nbytes = argument.nbytes if isinstance(argument, Local) else argument.size
                variables[position] = self._quantity(nbytes, f"the local memory of {what}", LOCAL_NAMES)
            elif isinstance(argument, Scalar):
                variables[position] = self._quantity(argument.value, what)
        return variables

    def _check_harmless(self) -> None:
        self.harmless_scalars = tuple(listed(self.harmless_scalars))
        for position in self.harmless_scalars:
            if not (isinstance(position, int) and 0 <= position < len(self.args)):
                raise InputError(f"harmless_scalars takes positions among the {len(self.args)} arguments: {position!r}")
            if kind_of(self.args[position]) != "scalar":
                raise InputError(f"harmless_scalars names argument {position}, which is not a scalar")

    def _reference_launch(self, reference: ReferenceKernel) -> ReferenceLaunch:
        main, params = self.main, self.first_params
        if reference.global_size is None and (len(self.stages) > 1 or any(f.names for f in main.global_size)):
            raise InputError("the reference kernel needs a global_size of its own, as the problem's varies")
        positions = range(len(self.args)) if reference.args is None else reference.args
        size = [f.extent({}) for f in main.global_size] if reference.global_size is None else reference.global_size
        stage = self._stage(Step(reference.kernel, positions, size, reference.local_size), searched=False)
        whole, local = (tuple(f.extent(params) for f in each or ()) for each in (stage.global_size, stage.local_size))
        formulas = {i: formula for i, formula in self.variables.items() if i in stage.args}
        if not local and any(formula.names & {*LOCAL_NAMES} for formula in formulas.values()):
            raise InputError("the reference kernel needs a local_size, as its local memory depends on that")
        scope = scope_of(Config(params, local or None))
        variables = tuple((position, formula(scope)) for position, formula in formulas.items())
        text = self.text(params) if reference.source is None else self._expand(reference.source)
        macros = self.macros_of(params, text) if reference.source is None else ()
        offset = main.offset if reference.global_size is None else None
        return ReferenceLaunch(reference.kernel, text, macros, stage.args, whole, local or None, offset, variables)

    def _check_macros(self) -> None:
        for name in self.derived:
            if not (name.isascii() and name.isidentifier()) or name in self.values:
                raise InputError(f"{name!r} cannot name a derived macro: it must be a C identifier, and no parameter")
        self.macros = None if self.macros is None else tuple(listed(self.macros))
        for name in self.macros or ():
            if not (isinstance(name, str) and (name in self.values or name in self.derived)):
                raise InputError(f"macros names {name!r}, which is not a parameter; {suggest(str(name), self.values)}")


def rewrite_names(rewrite: object) -> frozenset[str]:
    if rewrite is False or rewrite is None or rewrite == ():
        return frozenset()
    from tunekit.source.rewrites.interface import NAMES

    names = NAMES if rewrite is True else listed(rewrite)
    for name in names:
        if name not in NAMES:
            raise InputError(
                f"rewrite takes true, false or names, and none is named {name!r}; {suggest(str(name), NAMES)}"
            )
    return frozenset(names)


def scope_of(config: Config) -> dict[str, Value]:
    """The variables that formulas see. Extents that the configuration does not set are 1."""
    return {**config.params, **dict(zip(LOCAL_NAMES, (*(config.local_size or ()), 1, 1, 1), strict=False))}


def _name(spec: Spec) -> str:
    return repr(getattr(spec, "__name__", spec))
