"""Makes images and samplers like a problem's, and reads the form of a program's own."""

from typing import Any

import pyopencl as cl

from tunekit.errors import InputError
from tunekit.opencl.workload import ImageForm
from tunekit.problem.arguments import Image, Sampler

_RAW: Any = cl._cl
_TYPES: Any = cl.mem_object_type
_ADDRESSING: Any = cl.addressing_mode
_FILTER: Any = cl.filter_mode
_EXTENTS = {
    _TYPES.IMAGE1D: ("width",),
    _TYPES.IMAGE1D_BUFFER: ("width",),
    _TYPES.IMAGE1D_ARRAY: ("width", "array_size"),
    _TYPES.IMAGE2D: ("width", "height"),
    _TYPES.IMAGE2D_ARRAY: ("width", "height", "array_size"),
    _TYPES.IMAGE3D: ("width", "height", "depth"),
}


def form_of(image: Any) -> ImageForm:
    """Of a pyopencl image."""
    shape, pixels = tuple(getattr(image, name) for name in _EXTENTS[image.type]), image.format
    return ImageForm(int(pixels.channel_order), int(pixels.channel_data_type), int(image.type), shape)


def form_for(position: int, image: Image) -> ImageForm:
    dtype, shape, (order, name) = image.data.dtype, image.extents, image.format_names
    if not hasattr(cl.channel_type, name) or dtype.itemsize > 4:
        raise InputError(f"argument {position}: the device has no {image.channels}-channel {dtype} image of {shape}")
    image_type = _TYPES.IMAGE2D if len(shape) == 2 else _TYPES.IMAGE3D
    return ImageForm(getattr(cl.channel_order, order), getattr(cl.channel_type, name), image_type, shape)


def make_image(context: cl.Context, position: int, form: ImageForm) -> cl.Image:
    pixels: Any = cl.ImageFormat(form.channel_order, form.channel_type)
    flags, is_array, backing = cl.mem_flags.READ_WRITE, "array_size" in _EXTENTS[form.image_type], None
    if form.image_type == _TYPES.IMAGE1D_BUFFER:
        backing = cl.Buffer(context, flags, form.shape[0] * pixels.itemsize)
    try:
        return cl.create_image(context, flags, pixels, form.shape, is_array=is_array, buffer=backing)
    except (cl.LogicError, cl.RuntimeError):
        raise InputError(f"argument {position}: the device has no image of {pixels} and shape {form.shape}") from None


def copy_to_buffer(
    queue: cl.CommandQueue, buffer: cl.Buffer, image: cl.Image, form: ImageForm, wait_for: Any = None
) -> cl.Event:
    """`enqueue_copy` refuses images of one dimension."""
    event: cl.Event = _RAW._enqueue_copy_image_to_buffer(queue, image, buffer, (0,), form.shape, 0, wait_for)
    return event


def copy_to_image(
    queue: cl.CommandQueue, image: cl.Image, buffer: cl.Buffer, form: ImageForm, wait_for: Any = None
) -> cl.Event:
    event: cl.Event = _RAW._enqueue_copy_buffer_to_image(queue, buffer, image, 0, (0,), form.shape, wait_for)
    return event


def modes_of(sampler: Any) -> Sampler:
    """Of a pyopencl sampler."""
    addressing, filtering = _ADDRESSING.to_string(sampler.addressing_mode), _FILTER.to_string(sampler.filter_mode)
    return Sampler(bool(sampler.normalized_coords), addressing.lower(), filtering.lower())


def make_sampler(context: cl.Context, sampler: Sampler) -> cl.Sampler:
    addressing = getattr(cl.addressing_mode, sampler.addressing.upper(), None)
    filtering = getattr(cl.filter_mode, sampler.filter.upper(), None)
    if addressing is None or filtering is None:
        raise InputError(f"{sampler} names an addressing or filter mode that OpenCL does not have")
    return cl.Sampler(context, sampler.normalized_coords, addressing, filtering)
