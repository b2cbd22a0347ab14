import pytest

from tunekit.source.code import Code
from tunekit.source.macro_use import ineffective


def reasons(text, *options, q="1"):
    return ineffective(Code(text.replace("|", "\n"), options, (("P", "1"), ("Q", q))))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("#define P 4|x = P;", "defines or undefines"),
        ("#undef P|int P;", "defines or undefines"),
        ("#ifdef P|x = 1;|#endif", "only tests"),
        ("#if defined(P) && Q|x = 1;|#endif", "only tests"),
        ("#define TWICE (2 * P)|x = 1;", "macro that nothing uses"),
        ("#if 0|x = P;|#endif", "never compiled"),
        ("#define FAST 0|#if FAST && Q|x = P;|#endif", "never compiled"),
        ("#if Q|#elif 1|#else|x = P;|#endif", "never compiled"),
        ("#ifdef DEBUG|x = P;|#endif", "never compiled"),
    ],
)
def test_a_parameter_without_effect_is_named_with_its_reason(text, reason):
    found = reasons(text)
    assert list(found) == ["P"] and reason in found["P"]


@pytest.mark.parametrize(
    "text",
    [
        "x = 1; // P is not mentioned",
        "#ifndef P|#define P 4|#endif|x = P;",
        "x = P;|#undef P",
        "#if Q == 2|x = P;|#endif",
        "#if Q|#undef P|#define P 1|#endif|x = P;",
        "#if Q|#define A 0|#else|#define A 1|#endif|#if A|x = P;|#endif",
        "#if P > 2|x = 1;|#endif",
        "#define A B|#define B P|x = A;",
        "#pragma unroll P",
        "#ifdef cl_khr_fp64|x = P;|#endif",
        "#define USE_2 P|#define CAT(a, b) a##b|#define PICK(n) CAT(USE_, n)|x = PICK(Q);",
        "#define EITHER 1 ? 1 : 1|#if EITHER && 0|x = P;|#endif",
        '#define A P|#include "not-found.h"',
    ],
)
def test_there_is_no_false_alarm(text):
    assert reasons(text) == {}


def test_options_and_other_parameters_can_use_it():
    assert reasons("#ifdef P|x = A;|#endif", "-DA=P") == {}
    assert reasons("#ifdef DEBUG|x = P;|#endif", "-DDEBUG") == {}
    assert reasons("#define ADD 1|#define MULTIPLY P|x = Q;", q="ADD") == {}
