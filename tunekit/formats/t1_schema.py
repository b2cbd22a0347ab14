"""The parts of T1, the auto-tuning community's problem format (schema 1.0.0), that tunekit uses."""

import difflib
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from tunekit.formats.schema import Listed


class Section(BaseModel):
    """T1 lets tools add keys, so an unknown one is refused only when it looks like a misspelling."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _no_misspelling(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        absent = {name.lower(): name for name in cls.model_fields if name not in data}
        for key in data:
            if key not in cls.model_fields and (close := difflib.get_close_matches(key.lower(), absent, 1, 0.83)):
                raise ValueError(f"there is no key {key!r}; did you mean {absent[close[0]]!r}?")
        return {key: value for key, value in data.items() if value is not None}


class TuningParameter(Section):
    Name: str
    Type: Literal["int", "uint", "float", "bool", "string"]
    Values: Annotated[str, BeforeValidator(lambda value: repr(value) if isinstance(value, list) else value)]
    Default: Any = None


class Condition(Section):
    Expression: str


class SpaceKeys(Section):
    TuningParameters: list[TuningParameter]
    Conditions: list[Condition] = []


class Extents(Section):
    X: str
    Y: str = "1"
    Z: str = "1"


class Contents(Section):
    FillType: Literal["Constant", "Random", "Generator", "Script", "BinaryRaw", "BinaryHDF"] = "Constant"
    FillValue: int | float | None = None
    DataSource: str | None = None
    RandomSeed: Annotated[int, Field(ge=0)] | None = None


class Argument(Contents):
    Name: str = ""
    Type: str
    MemoryType: Literal["Scalar", "Vector", "Local", "Symbol"]
    Size: str | None = None
    TypeSize: Annotated[int, Field(gt=0)] | None = None


class Reference(Contents):
    TargetName: str
    ValidationMethod: Literal["AbsoluteDifference", "SideBySideComparison", "SideBySideRelativeComparison"] = (
        "SideBySideComparison"
    )
    ValidationThreshold: Annotated[float, Field(ge=0)] | None = None


class Kernel(Section):
    Language: str
    KernelName: str
    KernelFile: str
    GlobalSize: Extents
    LocalSize: Extents
    GlobalSizeType: Literal["OpenCL", "CUDA", "Vulkan"] = "OpenCL"
    CompilerOptions: list[str] = []
    ProblemSize: Annotated[list[int], Listed] = []
    Arguments: list[Argument] = []
    ReferenceArguments: list[Reference] = []


class Attribute(Section):
    Name: str
    Value: Any


class SearchKeys(Section):
    Name: str
    Attributes: list[Attribute] = []


class Limit(Section):
    Type: Literal["TuningDuration", "ConfigurationCount", "ConfigurationFraction"]
    BudgetValue: Annotated[float, Field(gt=0, allow_inf_nan=False)]


class GeneralKeys(Section):
    FormatVersion: Annotated[int, Field(le=1)] = 1


class File(Section):
    General: GeneralKeys | None = None
    ConfigurationSpace: SpaceKeys
    KernelSpecification: Kernel
    Search: SearchKeys | None = None
    Budget: Annotated[list[Limit], Listed] = []
