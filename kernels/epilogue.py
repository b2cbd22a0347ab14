"""The element-wise components that can be fused onto the end of a kernel, in OpenCL C and in NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import InputError, suggest


class Component(NamedTuple):
    code: str
    """An expression of the float4 `x`, and of the operand `{}` if there is one."""
    reference: Callable[..., Any]
    operand: Literal["PER_COLUMN", "PER_ELEMENT"] | None = None


_GELU = "0.7978845608f * (x + 0.044715f * x * x * x)"
COMPONENTS = {
    "bias": Component("x + {}", np.add, "PER_COLUMN"),
    "scale": Component("x * {}", np.multiply, "PER_COLUMN"),
    "add": Component("x + {}", np.add, "PER_ELEMENT"),
    "multiply": Component("x * {}", np.multiply, "PER_ELEMENT"),
    "relu": Component("AT_LEAST(x, 0.0f)", lambda x: np.maximum(x, 0)),
    "relu6": Component("AT_MOST(AT_LEAST(x, 0.0f), 6.0f)", lambda x: np.clip(x, 0, 6)),
    "leaky_relu": Component("select(x, 0.01f * x, x < 0.0f)", lambda x: np.where(x < 0, 0.01 * x, x)),
    "hard_swish": Component("x * clamp(x + 3.0f, 0.0f, 6.0f) / 6.0f", lambda x: x * np.clip(x + 3, 0, 6) / 6),
    "sigmoid": Component("1.0f / (1.0f + exp(-x))", lambda x: np.exp(-np.logaddexp(0, -x))),
    "tanh": Component("tanh(x)", np.tanh),
    "gelu": Component(
        f"0.5f * x * (1.0f + tanh({_GELU}))", lambda x: 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3)))
    ),
}


@dataclass(frozen=True)
class Epilogue:
    """Components applied in order to each result before it is stored."""

    components: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in self.components:
            if name not in COMPONENTS:
                raise InputError(f"no component is named {name!r}; {suggest(str(name), COMPONENTS)}")

    @classmethod
    def parse(cls, text: str | None) -> "Epilogue":
        """From names joined by plus signs, such as `bias+relu`."""
        return cls(tuple(name.strip() for name in (text or "").split("+") if name.strip()))

    def shapes(self, output: tuple[int, ...]) -> list[tuple[int, ...]]:
        """The shapes of the operands, for a result of this shape."""
        operands = [COMPONENTS[name].operand for name in self.components]
        return [output if operand == "PER_ELEMENT" else output[-1:] for operand in operands if operand]

    def defines(self) -> list[str]:
        """The macros that epilogue.h reads."""
        names: list[str] = []
        statements = []
        for code, _, operand in (COMPONENTS[name] for name in self.components):
            if operand:
                names.append(f"operand{len(names)}")
                code = code.format(f"{operand}({names[-1]})")
            statements.append(f"x = {code};")
        return [
            "#define OPERAND_PARAMS " + "".join(f", const global real *{name}" for name in names),
            "#define OPERAND_ARGS " + "".join(f", {name}" for name in names),
            "#define EPILOGUE " + " ".join(statements),
        ]

    def apply(self, x: NDArray[Any], operands: Sequence[NDArray[Any]]) -> NDArray[Any]:
        remaining = iter(operands)
        for _, reference, operand in (COMPONENTS[name] for name in self.components):
            x = reference(x, next(remaining)) if operand else reference(x)
        return x
