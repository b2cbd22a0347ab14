"""The keys of a TOML problem file, and the values that each takes."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, model_validator

from tunekit.errors import suggest
from tunekit.formats.schema import Listed

VERSION = 1
_TOP_LEVEL_ONLY = (
    *("constraints", "global_size", "local_size", "global_offset", "build_options"),
    *("bounds_checked", "right_at_every_size", "harmless_scalars", "baseline_local_size"),
)


def _one_of(types: tuple[type, ...], wanted: str) -> PlainValidator:
    """One plain message, where a union would give one for each member."""

    def check(value: object) -> object:
        if type(value) not in types:
            raise ValueError(f"should be {wanted}, not {value!r:.60}")
        if isinstance(value, int) and value.bit_length() > 64:
            raise ValueError("a number exceeds the limit of 64 bits")
        return value

    return PlainValidator(check)


def _not_misplaced(table: dict[str, Any]) -> dict[str, Any]:
    """In these tables any name is allowed, so a key typed below their header would pass for one of their own."""
    for key in _TOP_LEVEL_ONLY:
        if key in table:
            raise ValueError(f"{key!r} belongs above the file's first [table]")
    return table


def _without_macros(table: dict[str, Any]) -> dict[str, Any]:
    if "macros" in table:
        raise ValueError("'macros' belongs above the file's first [table]")
    return table


def _only_true(value: bool) -> bool:
    if not value:
        raise ValueError("it can only be true; for a pointer that is not null, describe its array")
    return value


_Named = AfterValidator(_not_misplaced)
NumberOrText = Annotated[int | float | str, _one_of((int, float, str), "a number or an expression in quotes")]
NumbersOrTexts = Annotated[list[NumberOrText], Listed]
NameOrPosition = Annotated[int | str, _one_of((int, str), "an argument's name or position")]
Offsets = Annotated[NumbersOrTexts, Field(max_length=3)]


class TomlSection(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                if key in FileKeys.model_fields:
                    raise ValueError(f"{key!r} belongs above the file's first [table]")
                raise ValueError(f"there is no key {key!r}; {suggest(key, cls.model_fields)}")
        return data


class ContentsKeys(TomlSection):
    """What an array holds."""

    file: str | None = None
    fill: NumberOrText | None = None
    range: Annotated[NumbersOrTexts, Field(min_length=2, max_length=2)] | None = None
    seed: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.file is not None and self.fill is not None:
            raise ValueError("give 'file' or 'fill', not both")
        if (self.range or self.seed is not None) and str(self.fill).lower() != "random":
            raise ValueError("'range' and 'seed' need fill = \"random\"")
        return self


class ImageKeys(TomlSection):
    channels: int = 1
    normalized: bool = False
    order: str | None = None


class SamplerKeys(TomlSection):
    normalized_coords: bool = False
    addressing: str = "clamp_to_edge"
    filter: str = "nearest"


_KINDS = {
    "value": {"type"},
    "local": {"type"},
    "scratch": {"type"},
    "sampler": set(),
    "shape": {"type", "file", "fill", "range", "seed", "image", "expected", "part"},
    "file": {"type", "image", "expected", "part"},
    "bytes": {"type"},
    "null": set(),
    "same_as": {"part"},
}
"""The key that decides an argument's kind, and the keys that may stand beside it."""


class ArgumentKeys(ContentsKeys):
    name: str | None = None
    type: str | None = None
    shape: Annotated[NumbersOrTexts, Field(min_length=1, max_length=16)] | None = None
    image: ImageKeys | None = None
    expected: ContentsKeys | None = None
    value: NumbersOrTexts | None = None
    local: NumberOrText | None = None
    scratch: NumberOrText | None = None
    sampler: SamplerKeys | None = None
    bytes: str | None = None
    null: Annotated[bool, AfterValidator(_only_true)] = False
    same_as: NameOrPosition | None = None
    part: Annotated[NumbersOrTexts, Field(min_length=2, max_length=2)] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kind = next((key for key in _KINDS if key in self.model_fields_set), None)
        if kind is None:
            raise ValueError(
                "add 'shape' or 'file' for an array, or else 'value', 'local', 'scratch', 'sampler', 'bytes', 'null' "
                "or 'same_as'"
            )
        if stray := self.model_fields_set - {kind, "name", *_KINDS[kind]}:
            raise ValueError(f"{min(stray)!r} does not go with {kind!r}; remove one of them")
        if self.type is None and self.file is None and kind in ("shape", "local", "scratch"):
            raise ValueError(f'{kind!r} counts elements, so add their type, such as type = "float"')
        if self.part and (self.image or self.expected):
            raise ValueError(f"{'image' if self.image else 'expected'!r} does not go with 'part'; remove one of them")
        if self.expected and self.expected.file is None and self.expected.fill is None:
            raise ValueError("'expected' needs a 'file' or a 'fill'")
        return self


class StepKeys(TomlSection):
    kernel: str
    args: list[NameOrPosition]
    global_size: NumbersOrTexts
    local_size: NumbersOrTexts | None = None
    global_offset: Offsets | None = None
    when: Annotated[bool | str, _one_of((bool, str), "an expression in quotes")] = True
    local_memory: NumberOrText | None = None


class ReferenceKeys(TomlSection):
    kernel: Annotated[str, Field(min_length=1)]
    source: str | None = None
    args: list[NameOrPosition] | None = None
    global_size: NumbersOrTexts | None = None
    local_size: NumbersOrTexts | None = None


class ToleranceKeys(TomlSection):
    rtol: float | None = None
    atol: float | None = None


class TuneKeys(TomlSection):
    strategy: str | None = None
    budget: Annotated[int, Field(gt=0)] | None = None
    time_limit_s: Annotated[float, Field(gt=0)] | None = None


class UsageKeys(TomlSection):
    launches: Annotated[int, Field(ge=0)] = 0
    device_ms: Annotated[float, Field(ge=0)] = 0.0
    device: str = ""


class FileKeys(TomlSection):
    version: int = VERSION
    source: str
    exact_source: bool = False
    kernel: Annotated[str, Field(min_length=1)] | None = None
    steps: list[StepKeys] = []
    args: list[ArgumentKeys] = []
    global_size: NumbersOrTexts | None = None
    local_size: NumbersOrTexts | None = None
    baseline_local_size: NumbersOrTexts | None = None
    global_offset: Offsets | None = None
    bounds_checked: bool = False
    right_at_every_size: bool = False
    harmless_scalars: Annotated[list[NameOrPosition], Listed] = []
    rewrite: Annotated[bool | str | list[str], _one_of((bool, str, list), "true, false or a list of names")] = False
    constraints: Annotated[list[str], Listed] = []
    build_options: Annotated[list[str], Listed] = []
    environment_options: str = ""
    operation: str = ""
    config_id: str | None = None
    sizes: Annotated[dict[str, NumberOrText], _Named] = {}
    params: Annotated[dict[str, Annotated[Any, _one_of((list, str), "a list of values")]], _Named] = {}
    macros: Annotated[list[str], Listed] | None = None
    derived: Annotated[dict[str, NumberOrText], _Named, AfterValidator(_without_macros)] = {}
    defaults: Annotated[dict[str, Any], _Named] = {}
    metrics: Annotated[dict[str, NumberOrText], _Named] = {}
    expected: ReferenceKeys | None = None
    tolerance: ToleranceKeys | None = None
    tune: TuneKeys | None = None
    usage: UsageKeys | None = None
    sweep: Annotated[list[dict[str, NumbersOrTexts]], Listed] = []

    @model_validator(mode="after")
    def _kernel_or_steps(self) -> Self:
        if (self.kernel is None) == (not self.steps):
            raise ValueError("give either 'kernel', the name of one kernel, or [[steps]] for several")
        if self.expected and any(argument.expected for argument in self.args):
            raise ValueError("give the reference kernel in [expected], or 'expected' in the arguments, not both")
        return self
