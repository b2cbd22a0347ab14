"""The types of OpenCL C, with every typedef resolved."""

from typing import NamedTuple

from tunekit.source.libclang import RawType, clang

_SPACES = {1: "global", 2: "local", 3: "constant", 4: "private", 5: "generic"}
# The numbers are those of libclang's CXTypeKind.
_ENUM, _ATOMIC = 106, 177
_KINDS = {
    2: "void",
    3: "bool",
    **dict.fromkeys(range(4, 12), "unsigned"),
    **dict.fromkeys((13, 14, 16, 17, 18, 19), "signed"),
    **dict.fromkeys((21, 22, 31, 32), "float"),
    101: "pointer",
    105: "structure",
    **dict.fromkeys((112, 114), "array"),
    **dict.fromkeys((113, 176), "vector"),
    120: "pipe",
    **dict.fromkeys(range(121, 157), "image"),
    157: "sampler",
}
_NUMPY_LETTERS = {"signed": "i", "unsigned": "u", "float": "f"}


class Type(NamedTuple):
    kind: str
    """void, bool, signed, unsigned, float, vector, pointer, array, structure, image, sampler, pipe or other."""
    bytes: int = 0
    space: str | None = None
    """The address space of an object of this type. For that of a pointer's target, see its `element`."""
    const: bool = False
    volatile: bool = False
    element: "Type | None" = None
    """Of a pointer, an array or a vector."""
    length: int = 0

    @property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @property
    def dtype(self) -> str | None:
        """NumPy's code for a number, or for one lane of a vector."""
        lane = self.element if self.kind == "vector" and self.element else self
        return f"{_NUMPY_LETTERS[lane.kind]}{lane.bytes}" if lane.kind in _NUMPY_LETTERS else None

    @property
    def pointee(self) -> "Type":
        """What a pointer points to. Any other type stands for itself."""
        return self.element if self.kind == "pointer" and self.element else self

    @property
    def has_volatile(self) -> bool:
        return self.volatile or (self.element is not None and self.element.has_volatile)

    def decayed(self) -> "Type":
        """The pointer that an array stands for as a parameter."""
        return Type("pointer", space="private", element=self.element)


def read_type(raw: RawType) -> Type:
    if not raw.kind:
        return Type("other")
    raw = clang.getCanonicalType(raw)
    space = _SPACES.get(clang.getAddressSpace(raw))
    const, volatile = bool(clang.isConstQualifiedType(raw)), bool(clang.isVolatileQualifiedType(raw))
    if raw.kind == _ATOMIC:
        raw = clang.getCanonicalType(clang.Type_getValueType(raw))
    elif raw.kind == _ENUM:
        raw = clang.getCanonicalType(clang.getEnumDeclIntegerType(clang.getTypeDeclaration(raw)))
    kind, element, length = _KINDS.get(raw.kind, "other"), None, 0
    if kind == "pointer":
        element = read_type(clang.getPointeeType(raw))
    elif kind in ("array", "vector"):
        element, length = read_type(clang.getElementType(raw)), max(clang.getNumElements(raw), 0)
        if kind == "array":  # Clang moves the qualifiers of the elements to the array.
            element = element._replace(space=space, const=const, volatile=volatile)
    size = 0 if kind in ("other", "void") else max(clang.Type_getSizeOf(raw), 0)
    return Type(kind, size, space, const, volatile, element, length)
