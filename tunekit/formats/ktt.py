"""The result files of KTT, the Kernel Tuning Toolkit, in JSON and in XML."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal
from xml.etree import ElementTree

from pydantic import AfterValidator, BaseModel, Field

from tunekit.formats import readings
from tunekit.formats.readings import Reading, RecordedValue, Run, milliseconds_in, number_in, number_or_text
from tunekit.records import TIME, Config, Status, Trial

_STATUS = {
    "Ok": Status.ok,
    "CompilationFailed": Status.build_failed,
    "ComputationFailed": Status.launch_failed,
    "DeviceLimitsExceeded": Status.launch_failed,
    "ValidationFailed": Status.wrong,
}
_XML_LISTS = ("Results", "Configuration", "ComputationResults", "Counters")
_TRUTHS = {"true": True, "false": False}
_NOT_MEASURED = ("Duration", "Overhead", "CompilationOverhead", "ProfilingOverhead")
_ADDITIVE = ("EnergyConsumption",)


class _Pair(BaseModel):
    Name: str
    Value: RecordedValue
    ValueType: str = "String"

    @property
    def typed(self) -> Any:
        """A value that is quoted stays text only if that is its type."""
        return _unquoted(self.Value) if isinstance(self.Value, str) and self.ValueType != "String" else self.Value


class _Result(BaseModel):
    KernelName: str = ""
    Status: Literal["Ok", "CompilationFailed", "ComputationFailed", "DeviceLimitsExceeded", "ValidationFailed"]
    TotalDuration: float
    TotalOverhead: float = 0
    Configuration: list[_Pair]
    ComputationResults: list[dict[str, Any]] = []
    """One for each kernel that was launched."""

    def reading(self, to_ms: float) -> Reading:
        config, status = Config({pair.Name: pair.typed for pair in self.Configuration}), _STATUS[self.Status]
        time_ms, cost_s = self.TotalDuration * to_ms, (self.TotalDuration + self.TotalOverhead) * to_ms / 1e3
        if status is not Status.ok:
            return Reading(Trial(config, status, message=self.Status, cost_s=cost_s), {})
        return Reading(Trial(config, status, (time_ms,), cost_s=cost_s), {**self._measured(), TIME: time_ms})

    def _measured(self) -> dict[str, Any]:
        """Of several launches, energies add up. Their other figures go by kernel, as in `reduce.PowerUsage`."""
        launches = [(launch.get("KernelFunction"), _figures(launch)) for launch in self.ComputationResults]
        if len(launches) == 1:
            return launches[0][1]
        measured = {f"{kernel}.{name}": value for kernel, figures in launches for name, value in figures.items()}
        for name in _ADDITIVE:
            parts: list[Any] = [number_in(name, figures.get(name)) for _, figures in launches]
            if parts and None not in parts:
                measured[name] = sum(parts)
        return measured


class _Profile(BaseModel):
    Counters: list[_Pair] = []


class _Details(BaseModel):
    CompilationData: dict[str, Any] = {}
    ProfilingData: _Profile = _Profile()


def _figures(launch: dict[str, Any]) -> dict[str, Any]:
    details = _Details.model_validate(launch)
    own = {name: value for name, value in launch.items() if name not in _NOT_MEASURED}
    return own | details.CompilationData | {pair.Name: pair.Value for pair in details.ProfilingData.Counters}


class _Metadata(BaseModel):
    Device: str = ""
    to_ms: Annotated[Any, AfterValidator(lambda unit: milliseconds_in(str(unit)))] = Field(alias="TimeUnit")


class Ktt(BaseModel):
    Metadata: _Metadata
    Results: list[_Result]

    def runs(self, stem: str) -> list[Run]:
        """One for each kernel. KTT records no problem size, so the file's name keeps different problems apart."""
        kernels: dict[str, list[_Result]] = {}
        for result in self.Results:
            kernels.setdefault(result.KernelName, []).append(result)
        return [
            Run(
                readings.Metadata(
                    kernel_name=_function(results) or name,
                    device_name=self.Metadata.Device,
                    problem_size=[stem, name],
                ),
                [result.reading(self.Metadata.to_ms) for result in results],
            )
            for name, results in kernels.items()
        ]


def _function(results: Iterable[_Result]) -> str:
    """The kernel's name in its source, by which a warm start finds it. `KernelName` is only a label."""
    names = {str(launch.get("KernelFunction", "")) for result in results for launch in result.ComputationResults}
    return names.pop() if len(names) == 1 else ""


def _unquoted(text: str) -> Any:
    return _TRUTHS.get(text, number_or_text(text))


def parse_xml(text: str) -> Any:
    """As the same results would be in JSON."""
    if "<!DOCTYPE" in text:  # Its entities could expand without limit.
        raise ValueError("KTT's XML has no <!DOCTYPE>, so this is some other file")
    try:
        return _from_xml(ElementTree.fromstring(text))
    except ElementTree.ParseError as error:
        raise ValueError(f"this is not valid XML: {error}") from None


def _from_xml(node: ElementTree.Element) -> Any:
    if node.tag in _XML_LISTS:
        return [_from_xml(child) for child in node]
    data: dict[str, Any] = dict(node.attrib)
    if node.tag != "Metadata" and node.get("ValueType") != "String":
        values = {key: text for key, text in node.attrib.items() if not key.endswith("Name")}
        data |= {key: _unquoted(text) for key, text in values.items()}
    return data | {child.tag: _from_xml(child) for child in node}
