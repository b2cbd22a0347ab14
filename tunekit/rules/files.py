"""Rule files: TOML, read and written."""

import json
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from tunekit.errors import InputError
from tunekit.files import read_text
from tunekit.formats.schema import Listed, validate
from tunekit.problem.expressions import Expression
from tunekit.records import Value
from tunekit.rules.rules import Case, Rule

VERSION = 1
MAX_BYTES = 16 << 20


def _expression(text: str) -> str:
    return Expression(text).text


def _extents(given: object) -> object:
    if isinstance(given, str) and given.strip().lower() == "driver":
        return []
    extents = given if isinstance(given, list) else [given]
    if not 1 <= len(extents) <= 3 or not all(isinstance(e, str) or (type(e) is int and e >= 1) for e in extents):
        raise ValueError(f'should be "driver", or 1 to 3 expressions or whole numbers above 0, not {given!r:.60}')
    return [_expression(extent) if isinstance(extent, str) else extent for extent in extents]


class _Case(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    when: Annotated[str, AfterValidator(_expression)] = ""
    params: dict[str, Value] = {}
    local_size: Annotated[list[int | str], BeforeValidator(_extents)] | None = None
    case: list["_Case"] = []

    def made(self) -> Case:
        if not (self.params or self.case) and self.local_size is None:
            raise InputError(f"the case {self.when!r} gives nothing; add local_size, params or inner cases")
        local_size = None if self.local_size is None else tuple(self.local_size)
        return Case(self.when, self.params, local_size, tuple(case.made() for case in self.case))


class _Rule(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    name: str = ""
    operation: Annotated[list[str], Listed] = []
    kernel: Annotated[list[str], Listed] = []
    target: Annotated[list[str], Listed] = []
    learned: bool = False
    case: list[_Case] = Field(min_length=1)


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    version: int = Field(VERSION, ge=1)
    rule: list[_Rule]


def load_rules(path: Path) -> tuple[Rule, ...]:
    """The rules of a TOML file, or of one of Arm's MLGO files."""
    text = read_text(path, MAX_BYTES)
    try:
        if path.suffix.lower() == ".mlgo" or text.lstrip().startswith("<"):
            from tunekit.rules.mlgo import parse_mlgo

            return parse_mlgo(text, path.name)
        return _parse(text, path.name)
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{path}: {error}") from None
    except RecursionError:
        raise InputError(f"{path}: its rules are nested too deeply") from None


def _parse(text: str, file: str) -> tuple[Rule, ...]:
    data = tomllib.loads(text)
    if isinstance(version := data.get("version"), int) and version > VERSION:
        raise InputError(f"it has format version {version}, and this tunekit reads up to {VERSION}; upgrade tunekit")
    return tuple(
        Rule(
            tuple(case.made() for case in rule.case),
            tuple(map(str.strip, rule.operation)),
            tuple(map(str.strip, rule.kernel)),
            tuple(map(str.strip, rule.target)),
            learned=rule.learned,
            name=rule.name or f"rule {number} of {file}",
        )
        for number, rule in enumerate(validate(_File, data).rule, 1)
    )


def format_rules(rules: Sequence[Rule]) -> str:
    """TOML, indented to show each tree."""
    lines = [f"version = {VERSION}"]
    for rule in rules:
        keys = {"name": rule.name, "operation": rule.operations, "kernel": rule.kernels, "target": rule.targets}
        lines += ["", "[[rule]]", *(f"{key} = {_toml(value)}" for key, value in keys.items() if value)]
        lines += [*["learned = true"] * rule.learned, *_case_lines(rule.cases, 1)]
    return "\n".join(lines) + "\n"


def _case_lines(cases: Sequence[Case], depth: int) -> Iterator[str]:
    for case in cases:
        lines = [f"[[rule{'.case' * depth}]]"]
        if case.when:
            lines.append(f"when = {_toml(case.when)}")
        if case.params:
            lines.append(f"params = {{ {', '.join(f'{name} = {_toml(v)}' for name, v in case.params.items())} }}")
        if case.local_size is not None:
            lines.append(f"local_size = {_toml(case.local_size or 'driver')}")
        yield from ("  " * depth + line for line in lines)
        yield from _case_lines(case.cases, depth + 1)


def _toml(value: object) -> str:
    """JSON spells these values as TOML does."""
    return json.dumps(value, ensure_ascii=False)
