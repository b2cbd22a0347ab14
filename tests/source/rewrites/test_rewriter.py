import subprocess
import sys
from dataclasses import replace

import pytest

from tunekit.source.code import Code, NotUnderstood
from tunekit.source.rewrites.interface import NAMES, Situation, launch_range, pins, used, without
from tunekit.source.rewrites.rewriter import combinations, obstacle, rewrite

PRODUCT = Code("""
kernel void k(global const float *a, global const float *b, global float *c, int n) {
    int j = get_global_id(0), i = get_global_id(1);
    if (i >= n || j >= n) return;
    for (int m = 0; m < n; m++) c[i * n + j] += a[i * n + m] * b[m * n + j];
}""")
SHARING = Code("""
kernel void k(global const float *a, global const float *b, global float *c, int n) {
    c[get_global_id(0)] = a[n];
    barrier(CLK_GLOBAL_MEM_FENCE);
    c[n + get_global_id(0)] = c[get_group_id(0) * get_local_size(0)] + b[0];
}""")
SQUARE = Situation((1024, 1024), scalars=((3, 1024),), device_kind="gpu")


def frozen(settings):
    return frozenset(settings.items())


def test_combinations_are_distinct_and_closed():
    found = combinations(PRODUCT, "k", replace(SQUARE, global_size=(1021, 1021)), NAMES)
    known = set(map(frozen, found))
    assert len(known) == len(found) <= 3000
    assert frozenset() not in known
    assert all(frozen(without(each, name)) in known | {frozenset()} for each in found for name in used(each))


def test_the_opening_is_likely_and_varied():
    opening = combinations(PRODUCT, "k", SQUARE, NAMES)[:14]
    assert {"restrict", "constants", "accumulate", "interleave"} <= set(opening[0])
    assert len({(each.get("coarsen_x"), each.get("coarsen_y")) for each in opening}) > 4


def test_a_small_range_is_not_coarsened():
    assert not any("coarsen" in used(each) for each in combinations(PRODUCT, "k", Situation((64, 64)), NAMES))


def test_names_choose_among_the_rewrites():
    found = combinations(PRODUCT, "k", SQUARE, {"unroll", "constants", "accumulate"})
    assert {name for each in found for name in used(each)} == {"unroll", "constants"}


def test_swapping_is_offered_where_neighbours_lie_along_the_second_axis():
    crossed = Code(PRODUCT.text.replace("j = get_global_id(0), i =", "i = get_global_id(0), j ="))
    assert combinations(crossed, "k", SQUARE, {"swap"}) == [{"swap": True}]
    assert combinations(PRODUCT, "k", SQUARE, {"swap"}) == []


def test_a_kernel_that_sees_its_groups_keeps_them():
    assert {name for each in combinations(SHARING, "k", SQUARE, NAMES) for name in used(each)} <= {
        *("restrict", "constants", "pin", "align")
    }
    text = rewrite(SHARING, "k", {"restrict": True}, SQUARE).text
    assert "restrict a" in text and "restrict c" not in text
    with pytest.raises(NotUnderstood, match="it uses"):
        rewrite(SHARING, "k", {"coarsen_x": 2}, SQUARE)


def test_overlapping_arguments_lose_what_rested_on_restrict():
    settings = {"restrict": True, "accumulate": True}
    assert "c_value" in rewrite(PRODUCT, "k", settings, replace(SQUARE, overlapping=((0, 1),))).text
    rewritten = rewrite(PRODUCT, "k", settings, replace(SQUARE, overlapping=((0, 2),)))
    assert rewritten.changes == (("restrict", "Declared b as restrict."),)
    assert "c_value" not in rewritten.text


def test_conditions_are_stated():
    settings = {"constants": True, "coarsen_y": 4, "pin": True}
    assert pins(settings)
    assert rewrite(PRODUCT, "k", settings, replace(SQUARE, local_size=(32, 2))).conditions == (
        "n is 1024",
        "the local size is 32×2",
        "the original global size along y is a multiple of 4",
        "the launch has no offset",
    )


def test_the_text_does_not_depend_on_what_is_not_assumed():
    settings = {"restrict": True, "coarsen_x": 2, "apart_x": True, "interleave": True}
    other = Situation((300, 300), local_size=(4, 4), scalars=((3, 300),), device_kind="gpu")
    assert rewrite(PRODUCT, "k", settings, other) == rewrite(PRODUCT, "k", settings, SQUARE)


def test_launch_range():
    assert launch_range({}, (7,)) == ((7,), False)
    assert launch_range({"coarsen_x": 4, "coarsen_z": 2, "swap": True, "pad": True}, (9, 5)) == ((5, 3), True)
    assert launch_range({"swap": True}, (9,)) == ((9,), False)


@pytest.mark.parametrize("settings", [{"fold": True}, {"unroll": "all"}, {"coarsen_x": -1}, {"interior": "other"}])
def test_unknown_settings_are_refused(settings):
    with pytest.raises(NotUnderstood):
        rewrite(PRODUCT, "k", settings, SQUARE)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("kernel void k(global int *a) { *a = unknown(); }", "unknown"),
        ("kernel void k(global int *a) { *a = 1; } kernel void outer(global int *a) { k(a); }", "outer calls it"),
        ("kernel void k(global int *a) { %s *a = 1; }" % ("if (*a) " * 100), "deeply nested"),
    ],
)
def test_obstacles(text, why):
    assert why in obstacle(Code(text), "k")
    assert combinations(Code(text), "k", Situation((64,)), NAMES) == []


def test_many_early_returns():
    guards = "".join(f"if (i == {number}) return;" for number in range(600))
    code = Code(f"kernel void k(global int *a) {{ int i = get_global_id(0); {guards} a[i] = 1; }}")
    situation = Situation((1 << 20,))
    assert combinations(code, "k", situation, NAMES)
    assert "k_item" in rewrite(code, "k", {"coarsen_x": 2, "interleave": True}, situation).text


def test_every_process_writes_the_same_text(monkeypatch):
    program = f"""
import sys
from tunekit.source.rewrites.interface import Situation
assert "tunekit.source.libclang" not in sys.modules
from tunekit.source.rewrites.rewriter import Code, combinations, rewrite
code, situation = {PRODUCT!r}, {replace(SQUARE, local_size=(8, 8))!r}
print(ascii([rewrite(code, "k", each, situation) for each in combinations(code, "k", situation)[:20]]))
"""
    printed = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        printed.add(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout)
    assert len(printed) == 1


@pytest.mark.parametrize("name", ["clamp", "min", "mad24"])
def test_a_helper_may_have_the_name_of_a_builtin(name):
    text = """
int HELPER(int x) { return x > 255 ? 255 : x; }
kernel void k(global int *a) { int i = get_global_id(0); a[i] = HELPER(i); if (HELPER(i) > 9) a[i]++; }"""
    named, plain = (combinations(Code(text.replace("HELPER", n)), "k", Situation((1 << 20,))) for n in (name, "own"))
    assert named == plain != []
