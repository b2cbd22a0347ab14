"""The kind of GEMM that Arm Compute Library (v52) chooses on each Mali GPU."""

from tunekit.targets import Target

from .gemm import Gemm


def arm_kind(gemm: Gemm, target: Target) -> str:
    """Where Arm's library would use `cl_arm_matrix_multiply`, this is the kind that it uses without it."""
    if not gemm.rhs_constant:
        return "native"
    if target.architecture == "midgard":
        return "native" if gemm.m == 1 else "reshaped"
    rule = _reshapes_half if gemm.dtype == "float16" else _reshapes_float
    return "reshaped" if gemm.m > 1 and rule(gemm, target) else "reshaped_only_rhs"


def _reshapes_float(gemm: Gemm, target: Target) -> bool:
    m, n, k = gemm.m, gemm.n, gemm.k
    match target.model:
        case "g76":
            return (k <= 496 and n > 544) or (496 < k <= 552 and 148 < m <= 278) or k > 588
        case "g52":
            return (m / n <= 1.5469 and 0.0211 < m / k <= 0.8766 and n / k > 0.0832) or (
                m / n <= 0.9948 and 0.8766 < m / k <= 2.5453
            )
        case "g78":
            return n > 272 and k > 471 and m >= 73 and (m <= 90 or k > 2448 or n > 756)
    return target.architecture == "bifrost" and (n < 16 or (k > 256 and m > 4 and n >= (145 if k > 1024 else 257)))


def _reshapes_half(gemm: Gemm, target: Target) -> bool:
    m, n, k, batch = gemm.m, gemm.n, gemm.k, gemm.batch
    match target.model:
        case "g76" if n / k <= 0.4990234375:
            return k > 1392 and m > 325
        case "g76":
            return k > 471 and m / n <= 0.04475911520421505
        case "g52" if n < 128:
            return n >= 64 and (m > 3616 or batch >= 19 or (m >= 2971 and k > 104))
        case "g52" if k <= 104:
            return m >= 13 and (batch >= 19 or m > 490 or n > 272)
        case "g52":
            return m >= 13 and not (180 <= m <= 226 and n <= 140)
    return target.architecture == "bifrost"
