"""CLBlast's and cuBLAS's SGEMM as plain calls, and the one timer that benchmarks of kernels use."""

import ctypes
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.array as cla


class Runner(NamedTuple):
    call: Callable[[], object]
    wait: Callable[[], object]
    result: Callable[[], Any]
    products: int = 1
    """How many products one call queues."""


def time_us(runners: dict[str, Runner], rounds: int = 7, round_s: float = 0.01) -> dict[str, float]:
    """Median wall time per product, over rounds of at least 20 queued products. The runners take turns."""

    def one_round(runner: Runner, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            runner.call()
        runner.wait()
        return (time.perf_counter() - start) / calls

    calls = {}
    for name, runner in runners.items():
        one_round(runner, 2)
        calls[name] = max(int(round_s / one_round(runner, 3)), -(-20 // runner.products))
    samples = [{name: one_round(runner, calls[name]) for name, runner in runners.items()} for _ in range(rounds)]
    return {name: 1e6 * statistics.median(s[name] for s in samples) / runners[name].products for name in runners}


def clblast(library: str, queue: cl.CommandQueue, a: Any, b: Any) -> Runner:
    """Its workspace is allocated once, outside the timing, as its manual advises."""
    (m, k), n = a.shape, b.shape[1]
    lib, size, pointer = ctypes.CDLL(library), ctypes.c_size_t, ctypes.c_void_p
    arrays = [cla.to_device(queue, x) for x in (a, b, np.zeros((m, n), np.float32))]
    handle, needed = ctypes.byref(pointer(queue.int_ptr)), size()
    row_major, plain = 101, 111
    shape = (row_major, plain, plain, size(m), size(n), size(k))
    layouts = [(size(0), size(pitch)) for pitch in (k, n, n)]
    if status := lib.CLBlastSGemmTempBufferSize(*shape, *sum(layouts, ()), handle, ctypes.byref(needed)):
        raise RuntimeError(f"CLBlast gave status {status}")
    workspace = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, max(needed.value, 4))
    left, right, out = ((pointer(x.data.int_ptr), *layout) for x, layout in zip(arrays, layouts, strict=True))
    args = (*shape, ctypes.c_float(1), *left, *right, ctypes.c_float(0), *out, handle, None, pointer(workspace.int_ptr))

    def call(keep: object = (arrays, workspace)) -> None:
        if status := lib.CLBlastSgemmWithTempBuffer(*args):
            raise RuntimeError(f"CLBlast gave status {status}")

    return Runner(call, queue.finish, arrays[2].get)


def cublas(a: Any, b: Any) -> dict[str, Runner]:
    """Through PyTorch, without TF32: called from Python like the others, and replayed from a CUDA graph."""
    import torch

    torch.set_float32_matmul_precision("highest")
    left, right = torch.from_numpy(a).cuda(), torch.from_numpy(b).cuda()
    out = left @ right
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(20):
            torch.mm(left, right, out=out)
    direct = Runner(lambda: torch.mm(left, right, out=out), torch.cuda.synchronize, lambda: out.cpu().numpy())
    return {"cuBLAS": direct, "cuBLAS graph": direct._replace(call=graph.replay, products=20)}
