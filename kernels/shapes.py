"""Reads an operation and the shape of its result from the shapes of a caller's arrays."""

import math
from typing import Any

from tunekit.errors import InputError

from .col2im import Col2im
from .depthwise import Depthwise
from .depthwise_im2col import DepthwiseIm2col
from .elementwise import Elementwise
from .gemm import Gemm
from .gemv import Gemv
from .im2col import Im2col
from .operation import Operation, Shape
from .pooling import Pooling
from .window import Window

Found = tuple[Operation, Shape]
Geometry = tuple[int | tuple[int, int], int, int]
"""A window's size, stride and padding."""


def gemm(constant: bool, a: Shape, b: Shape, **common: Any) -> Found:
    if len(a) < 2 or len(b) < 2 or a[-1] != b[-2] or b[:-2] not in ((), a[:-2]):
        raise InputError(f"cannot multiply {a} by {b}: they must be (..., m, k), and (k, n) or (..., k, n)")
    batch = math.prod(b[:-2])
    rows = a[-2] if b[:-2] else math.prod(a[:-1])
    return Gemm(rows, b[-1], a[-1], batch, constant, **common), (*a[:-1], b[-1])


def gemv(_: None, a: Shape, x: Shape, **common: Any) -> Found:
    if len(a) < 2 or x != (*a[:-2], a[-1]):
        raise InputError(f"cannot multiply {a} by {x}: they must be (..., m, k) and (..., k)")
    return Gemv(a[-2], a[-1], math.prod(a[:-2]), **common), a[:-1]


def elementwise(_: None, x: Shape, **common: Any) -> Found:
    return Elementwise(x or (1,), **common), x


def im2col(geometry: Geometry, images: Shape, **common: Any) -> Found:
    return _as_it_is(Im2col(_window(images, geometry), **common))


def depthwise_im2col(geometry: Geometry, images: Shape, **common: Any) -> Found:
    return _as_it_is(DepthwiseIm2col(_window(images, geometry), **common))


def col2im(given: tuple[Shape, Geometry], columns: Shape, **common: Any) -> Found:
    window = _window(*given)
    if columns != window.matrix:
        raise InputError(f"images of shape {window.images} need columns of shape {window.matrix}, not {columns}")
    return _as_it_is(Col2im(window, **common))


def depthwise(steps: tuple[int, int], images: Shape, weights: Shape, **common: Any) -> Found:
    if len(weights) != 3 or weights[-1:] != images[-1:]:
        raise InputError(f"weights for images of shape {images} must be (height, width, channels), not {weights}")
    return _as_it_is(Depthwise(_window(images, ((weights[0], weights[1]), *steps)), **common))


def pooling(given: tuple[str, Geometry], images: Shape, **common: Any) -> Found:
    return _as_it_is(Pooling(_window(images, given[1]), given[0], **common))


def _window(images: Shape, geometry: Geometry) -> Window:
    if len(images) != 4:
        raise InputError(f"images must be (batch, height, width, channels), not {images}")
    (batch, height, width, channels), (size, stride, padding) = images, geometry
    if isinstance(size, tuple) and len(size) != 2:
        raise InputError(f"a window's size is a number or (height, width), not {size}")
    tall, wide = size if isinstance(size, tuple) else (size, size)
    return Window(height, width, channels, batch, tall, wide, stride, padding)


def _as_it_is(operation: Operation) -> Found:
    return operation, operation.output
