"""Turns a problem's arguments into a workload for a bench, with the means to read their bytes when they are sent."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunekit.errors import InputError
from tunekit.formats.arrays import is_zero
from tunekit.measure.expectations import expectations_of
from tunekit.opencl.workload import Block, BufferCopy, ImageCopy, Layout, Workload
from tunekit.problem.arguments import Check, Image, Local, Sampler, Scalar, Scratch, SubBuffer, Tolerance, kind_of
from tunekit.problem.problem import Problem

Reader = Callable[[NDArray[np.uint8], int], None]
"""Fills an array with a block's bytes from an offset on."""

_PORTABLE = np.ndarray | np.generic | int | float | bytes | Image | Sampler | Scratch | None


@dataclass
class Snapshot:
    """Arguments by position, in a form that another process can take, and a reader for each block of their memory."""

    args: dict[int, Any] = field(default_factory=dict)
    readers: dict[Block, Reader] = field(default_factory=dict)


def stage(problem: Problem, snapshot: Snapshot | None) -> tuple[Workload, Mapping[Block, Reader]]:
    """`snapshot` stands for the problem's pyopencl objects, if it has any."""
    taken = snapshot or Snapshot()
    args, readers, copies = list[Any](), dict(taken.readers), dict[int, BufferCopy]()

    def copy_of(array: NDArray[Any]) -> BufferCopy:
        if id(array) not in copies:  # The same array twice is the same buffer twice.
            block = Block(array.nbytes, zero=is_zero(array))  # Outputs are usually zeros, which need not be sent.
            copies[id(array)] = BufferCopy(block, 0, block.nbytes, Layout.of(array))
            readers.update({} if block.zero else {block: _reader(array)})
        return copies[id(array)]

    for position, argument in enumerate(problem.args):
        if position in problem.variables:  # Its formula stays here, and each plan brings the value.
            argument = Local(0) if kind_of(argument) == "local" else Scalar(0)
        elif position in taken.args:
            argument = taken.args[position]
        elif isinstance(argument, np.ndarray) and argument.ndim:
            argument = copy_of(argument)
        elif isinstance(argument, SubBuffer):
            layout = Layout(argument.dtype.newbyteorder("="), argument.shape)
            argument = BufferCopy(copy_of(argument.array).block, argument.byte_offset, argument.nbytes, layout)
        elif not isinstance(argument, _PORTABLE):
            raise InputError(
                f"argument {position} is a pyopencl object, which a worker process cannot use; pass a NumPy array, "
                "or tune in your own context with device=queue"
            )
        args.append(argument)
    expected, unchanged, references = expectations_of(problem, partial(_host_copies, problem, args, readers))
    return Workload(tuple(args), expected, _portable(problem.check), unchanged, references), readers


def _portable(check: Check) -> Tolerance | bytes:
    if isinstance(check, Tolerance):
        return check
    import cloudpickle

    return bytes(cloudpickle.dumps(check))


def _host_copies(problem: Problem, staged: Sequence[Any], readers: Mapping[Block, Reader]) -> list[Any]:
    """Arguments that overlap do so here too. Memory of no known type is an array of bytes."""

    @cache
    def bytes_of(block: Block) -> NDArray[np.uint8]:
        if block.resident:
            from tunekit.opencl.slots import read_resident  # The caller has loaded pyopencl.

            return read_resident(block)
        data = np.zeros(block.nbytes, np.uint8)
        if block in readers:
            readers[block](data, 0)
        return data

    def copy_of(given: Any, argument: Any) -> Any:
        if isinstance(argument, BufferCopy):
            data, layout = bytes_of(argument.block)[argument.offset :][: argument.nbytes], argument.layout
            return data.view(layout.dtype).reshape(layout.shape, order=layout.order) if layout else data
        if isinstance(argument, ImageCopy):
            return bytes_of(argument.block)
        return argument.data.copy() if isinstance(argument, Image) else given

    return [copy_of(given, argument) for given, argument in zip(problem.args, staged, strict=True)]


def _reader(array: NDArray[Any]) -> Reader:
    layout = Layout.of(array)
    raw = np.asarray(array, layout.dtype).ravel(layout.order).view(np.uint8)
    return lambda piece, offset: np.copyto(piece, raw[offset : offset + len(piece)])
