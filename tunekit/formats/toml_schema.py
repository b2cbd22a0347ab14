"""The keys of a TOML problem file, and the values that each takes."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, model_validator

from tunekit.errors import suggest
from tunekit.formats.schema import Listed

VERSION = 1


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
    for key in ("constraints", "global_size", "local_size", "global_offset", "bounds_checked", "build_options"):
        if key in table:
            raise ValueError(f"{key!r} belongs above the file's first [table]")
    return table


_Named = AfterValidator(_not_misplaced)
Spec = Annotated[int | float | str, _one_of((int, float, str), "a number or an expression in quotes")]
Specs = Annotated[list[Spec], Listed]
Offsets = Annotated[Specs, Field(max_length=3)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                if key in File.model_fields:
                    raise ValueError(f"{key!r} belongs above the file's first [table]")
                raise ValueError(f"there is no key {key!r}; {suggest(key, cls.model_fields)}")
        return data


class Contents(Section):
    """What an array holds."""

    file: str | None = None
    fill: Spec | None = None
    range: Annotated[Specs, Field(min_length=2, max_length=2)] | None = None
    seed: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.file is not None and self.fill is not None:
            raise ValueError("give 'file' or 'fill', not both")
        if (self.range or self.seed is not None) and str(self.fill).lower() != "random":
            raise ValueError("'range' and 'seed' need fill = \"random\"")
        return self


class ImageKeys(Section):
    channels: int = 1
    normalized: bool = False


class SamplerKeys(Section):
    normalized_coords: bool = False
    addressing: str = "clamp_to_edge"
    filter: str = "nearest"


_KINDS = {
    "value": {"type"},
    "local": {"type"},
    "scratch": {"type"},
    "sampler": set(),
    "shape": {"type", "file", "fill", "range", "seed", "image", "expected"},
    "file": {"type", "image", "expected"},
}
"""The key that decides an argument's kind, and the keys that may stand beside it."""


class Argument(Contents):
    name: str | None = None
    type: str | None = None
    shape: Annotated[Specs, Field(min_length=1, max_length=16)] | None = None
    image: ImageKeys | None = None
    expected: Contents | None = None
    value: Specs | None = None
    local: Spec | None = None
    scratch: Spec | None = None
    sampler: SamplerKeys | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kind = next((key for key in _KINDS if key in self.model_fields_set), None)
        if kind is None:
            raise ValueError("add 'shape' or 'file' for an array, or else 'value', 'local', 'scratch' or 'sampler'")
        if stray := self.model_fields_set - {kind, "name", *_KINDS[kind]}:
            raise ValueError(f"{min(stray)!r} does not go with {kind!r}; remove one of them")
        if self.type is None and self.file is None and kind in ("shape", "local", "scratch"):
            raise ValueError(f'{kind!r} counts elements, so add their type, such as type = "float"')
        if self.expected and self.expected.file is None and self.expected.fill is None:
            raise ValueError("'expected' needs a 'file' or a 'fill'")
        return self


class StepKeys(Section):
    kernel: str
    args: list[Annotated[int | str, _one_of((int, str), "an argument's name or position")]]
    global_size: Specs
    local_size: Specs | None = None
    global_offset: Offsets | None = None
    when: Annotated[bool | str, _one_of((bool, str), "an expression in quotes")] = True


class ToleranceKeys(Section):
    rtol: float | None = None
    atol: float | None = None


class TuneKeys(Section):
    strategy: str | None = None
    budget: Annotated[int, Field(gt=0)] | None = None
    time_limit_s: Annotated[float, Field(gt=0)] | None = None


class File(Section):
    version: int = VERSION
    source: str
    kernel: Annotated[str, Field(min_length=1)] | None = None
    steps: list[StepKeys] = []
    args: list[Argument] = []
    global_size: Specs | None = None
    local_size: Specs | None = None
    global_offset: Offsets | None = None
    bounds_checked: bool = False
    constraints: Annotated[list[str], Listed] = []
    build_options: Annotated[list[str], Listed] = []
    operation: str = ""
    config_id: str | None = None
    sizes: Annotated[dict[str, Spec], _Named] = {}
    params: Annotated[dict[str, Annotated[Any, _one_of((list, str), "a list of values")]], _Named] = {}
    defaults: Annotated[dict[str, Any], _Named] = {}
    metrics: Annotated[dict[str, Spec], _Named] = {}
    tolerance: ToleranceKeys | None = None
    tune: TuneKeys | None = None
    sweep: Annotated[list[dict[str, Specs]], Listed] = []

    @model_validator(mode="after")
    def _kernel_or_steps(self) -> Self:
        if (self.kernel is None) == (not self.steps):
            raise ValueError("give either 'kernel', the name of one kernel, or [[steps]] for several")
        return self
