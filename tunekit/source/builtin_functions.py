"""What the built-in functions of OpenCL C do, as far as tuning cares. A function that is not here is not understood."""

import re

_WIDTH = r"(?:2|3|4|8|16)?"
_ROUNDING = r"(?:_rt[eznp])?"
_MATH = """
    acos acosh acospi asin asinh asinpi atan atan2 atanh atanpi atan2pi cbrt ceil copysign cos cosh cospi erf erfc exp
    exp2 exp10 expm1 fabs fdim floor fma fmax fmin fmod hypot ilogb ldexp lgamma log log2 log10 log1p logb mad maxmag
    minmag nan nextafter pow pown powr remainder rint rootn round rsqrt sin sinh sinpi sqrt tan tanh tanpi tgamma trunc
    abs abs_diff add_sat hadd rhadd clamp clz ctz mad_hi mad_sat max min mul_hi rotate sub_sat upsample popcount mad24
    mul24 degrees mix radians step smoothstep sign cross dot distance length normalize fast_distance fast_length
    fast_normalize isequal isnotequal isgreater isgreaterequal isless islessequal islessgreater isfinite isinf isnan
    isnormal isordered isunordered signbit any all bitselect select shuffle shuffle2 bit_reverse bitfield_insert
    bitfield_extract_signed bitfield_extract_unsigned dot_acc_sat
"""
_PURE = (
    rf"{'|'.join(_MATH.split())}|(?:native|half)_(?:cos|divide|(?:exp|log)(?:2|10)?|powr|recip|r?sqrt|sin|tan)"
    rf"|convert_[a-z]+{_WIDTH}(?:_sat)?{_ROUNDING}|get_work_dim|get_global_(?:id|size|offset|linear_id)"
    r"|__builtin_(?:(?:inf|nan|huge_val|fabs)f?|expect|assume|unreachable|(?:clz|ctz|popcount)l?)"
)

NUMBER_TYPES = tuple(
    f"{lane}{width}"
    for lane in ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double")
    for width in ("", 2, 3, 4, 8, 16)
)
REINTERPRETING = re.compile(rf"as_(?:{'|'.join(NUMBER_TYPES)}|size_t|ptrdiff_t|u?intptr_t)")
PURE = re.compile(rf"{_PURE}|{REINTERPRETING.pattern}|get_image_\w+|prefetch")
"""These neither read nor write through an argument."""
VECTOR_ACCESS = re.compile(rf"v(?P<way>load|store)(?P<aligned>a)?(?:_half)?(?P<lanes>{_WIDTH}){_ROUNDING}")
READING = re.compile(rf"vloada?(?:_half)?{_WIDTH}|read_image(?:f|i|ui|h)")
WRITING = re.compile(
    rf"vstorea?(?:_half)?{_WIDTH}{_ROUNDING}|write_image(?:f|i|ui|h)|fract|frexp|lgamma_r|modf|remquo|sincos"
)
ATOMIC = re.compile(
    r"atom(?:ic)?_(?:add|sub|xchg|inc|dec|cmpxchg|min|max|and|or|xor)|atomic_(?:init|store|load|exchange"
    r"|compare_exchange_(?:strong|weak)|fetch_(?:add|sub|or|xor|and|min|max)|flag_(?:test_and_set|clear))(?:_explicit)?"
)
GROUP_COPY = re.compile(r"async_work_group_(?:strided_)?copy")
BARRIER = re.compile(
    r"(?:(?:work|sub)_group_)?barrier|(?:read_|write_)?mem_fence|atomic_work_item_fence|wait_group_events"
)
GROUP_AWARE = re.compile(
    r"get_(?:enqueued_)?local_(?:id|size|linear_id)|get_group_id|get_num_groups|get_\w*sub_group\w*"
    rf"|(?:intel_)?(?:work|sub)_group_\w+|{GROUP_COPY.pattern}|{BARRIER.pattern}"
)
GROUP_SCOPES = ("memory_scope_work_group", "memory_scope_sub_group")
SIDE_EFFECT = re.compile(r"printf|enqueue_(?:kernel|marker)|\w*(?:read|write)_pipe|get_pipe_(?:num|max)_packets")
_OTHERS = re.compile(r"to_(?:global|local|private)|get_fence|is_valid_reserve_id")
_KNOWN = (PURE, READING, WRITING, ATOMIC, GROUP_AWARE, SIDE_EFFECT, _OTHERS)


def is_known(name: str) -> bool:
    return any(family.fullmatch(name) for family in _KNOWN)
