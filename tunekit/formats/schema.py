"""Checks a file's data against a pydantic model, with one message that names the key."""

from typing import TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError

from tunekit.errors import InputError

Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
"""Takes one value for a list of one."""

_Model = TypeVar("_Model", bound=BaseModel)


def validate(model: type[_Model], data: object) -> _Model:
    """`data` as the model, or an error about its first fault."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        fault = error.errors()[0]
    parts = fault["loc"][:-1] if fault["loc"][-1:] == ("int",) else fault["loc"]  # A union's member is no key.
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
    if fault["type"] == "missing":
        raise InputError(f"{key} is missing; add it")
    reason = fault["msg"].removeprefix("Value error, ")
    if fault["type"] != "value_error":
        reason = "should be a table of keys" if fault["type"] == "model_type" else reason.removeprefix("Input ")
        reason += f", not {fault['input']!r:.60}"
    raise InputError(f"{key}: {reason}" if key else reason)
