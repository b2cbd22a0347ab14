"""The parts of T1, the auto-tuning community's problem format (schema 1.0.0), that tunekit uses."""

import difflib
import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from tunekit.formats.schema import Listed


class T1Section(BaseModel):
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


class TuningParameter(T1Section):
    Name: str
    Type: Literal["int", "uint", "float", "bool", "string"]
    Values: Annotated[str, BeforeValidator(lambda value: repr(value) if isinstance(value, list) else value)]
    Default: Any = None


class T1Condition(T1Section):
    Expression: str


class SpaceKeys(T1Section):
    TuningParameters: list[TuningParameter]
    Conditions: list[T1Condition] = []


class T1Extents(T1Section):
    X: str
    Y: str = "1"
    Z: str = "1"


class T1Contents(T1Section):
    FillType: Literal["Constant", "Random", "Generator", "Script", "BinaryRaw", "BinaryHDF"] = "Constant"
    FillValue: int | float | None = None
    DataSource: str | None = None
    RandomSeed: Annotated[int, Field(ge=0)] | None = None


class T1Argument(T1Contents):
    Name: str = ""
    Type: str
    MemoryType: Literal["Scalar", "Vector", "Local", "Symbol"]
    Size: str | None = None
    TypeSize: Annotated[int, Field(gt=0)] | None = None


class T1Reference(T1Contents):
    TargetName: str
    ValidationMethod: Literal["AbsoluteDifference", "SideBySideComparison", "SideBySideRelativeComparison"] = (
        "SideBySideComparison"
    )
    ValidationThreshold: Annotated[float, Field(ge=0)] | None = None


class T1Kernel(T1Section):
    Language: str
    KernelName: str
    KernelFile: str
    GlobalSize: T1Extents
    LocalSize: T1Extents
    GlobalSizeType: Literal["OpenCL", "CUDA", "Vulkan"] = "OpenCL"
    CompilerOptions: list[str] = []
    ProblemSize: Annotated[list[int], Listed] = []
    Arguments: list[T1Argument] = []
    ReferenceArguments: list[T1Reference] = []


class T1Attribute(T1Section):
    Name: str
    Value: Any


class SearchKeys(T1Section):
    Name: str
    Attributes: list[T1Attribute] = []


class T1Limit(T1Section):
    Type: Literal["TuningDuration", "ConfigurationCount", "ConfigurationFraction"]
    BudgetValue: Annotated[float, Field(gt=0, allow_inf_nan=False)]


class GeneralKeys(T1Section):
    FormatVersion: str = "1"

    @field_validator("FormatVersion")
    @classmethod
    def _not_newer(cls, version: str) -> str:
        """The schema asks for a whole number, but files also have versions such as "0.0.1"."""
        if not re.fullmatch(r"v?[01](\.\S+)?", version):
            raise ValueError(f"this tunekit reads versions up to 1, not {version!r:.40}")
        return version


class T1Document(T1Section):
    General: GeneralKeys | None = None
    ConfigurationSpace: SpaceKeys
    KernelSpecification: T1Kernel
    Search: SearchKeys | None = None
    Budget: Annotated[list[T1Limit], Listed] = []
