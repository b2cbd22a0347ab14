"""pyopencl's own ways to set arguments and launch, taken before `tunekit run` replaces them.

tunekit's trials and answers go through these, so the interceptor never meets them and need not tell them apart.
"""

from typing import Any

import pyopencl as cl

call: Any = cl.Kernel.__call__
set_arg: Any = cl.Kernel.set_arg
set_args: Any = cl.Kernel.set_args
enqueue_kernel: Any = cl.enqueue_nd_range_kernel
fill_buffer: Any = cl.enqueue_fill_buffer
set_null: Any = getattr(cl.Kernel, "_set_arg_null")  # noqa: B009 - not in pyopencl's stubs
"""`set_arg` refuses None in pyopencl 2025.1 to 2025.2.7."""
set_number: Any = getattr(cl.Kernel, "_set_arg_buf")  # noqa: B009 - not in pyopencl's stubs
"""For a NumPy scalar or bytes. `set_arg` would first try it as each kind of object, at ten times the cost."""
