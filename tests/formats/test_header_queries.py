"""`tunekit_find` and `tunekit_digest`, compiled, on winners that are made up."""

import random
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import tunekit
from tunekit.formats.header import format_header
from tunekit.records import Config, DeviceInfo, Entry, Launch, Makeup, Recipe, Status, Trial, Winner
from tunekit.source.essence import essence_digest, files_digest
from tunekit.space.generator import Generator
from tunekit.space.planner import Planner
from tunekit.testing.tables import sample_subject, sample_trial

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="no compiler")
DRIVERS_CHOICE = Trial(Config(), Status.ok)
FIND = r"""
static void find(tunekit_query query, size_t x, size_t y) {
    size_t size[] = {x, y};
    const char *why;
    query.kernel = query.kernel ? query.kernel : "k";
    query.device = query.device ? query.device : "Mali-G76";
    query.work_dim = 2;
    query.global_size = x ? size : NULL;
    const tunekit_entry *entry = tunekit_find(&query, &why);
    if (entry) printf("%s %zu\n", entry->label, tunekit_step(entry, &query, 0).global_size[0]);
    else puts(why);
}
#define FIND(x, y, ...) find((tunekit_query){.work_dim = 2, __VA_ARGS__}, x, y);
"""


def printed(folder, entries, body, before=""):
    (folder / "tuned.h").write_text(format_header(entries))
    (folder / "main.c").write_text(f'#include <stdio.h>\n#include "tuned.h"\n{before}\nint main(void) {{\n{body}\n}}\n')
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["cc", "-std=c99", *strict, "main.c", "-omain"], cwd=folder, check=True)
    subprocess.run(
        ["c++", "-std=c++11", *strict, "-fsyntax-only", "-xc++", "-"],
        input=b'#include "tuned.h"',
        cwd=folder,
        check=True,
    )
    return subprocess.check_output(folder / "main").decode()


def entry(label, size=(64, 32), *, driver="r32", params=None, winner=None, options="", digest=1, **recipe):
    subject = sample_subject(label, kernel="k", label=label, global_size=size)
    made = Recipe(Makeup("", options, (), False, "", ""), digest, (Launch("k", (0,), size, (8, 1), None),), **recipe)
    best = sample_trial(8, **(params or {}))
    won = Winner(best, **{"baseline": DRIVERS_CHOICE, "recipe": made, **(winner or {})})
    return Entry(replace(subject, device=replace(subject.device, driver=driver)), won)


def answers(folder, entries, wanted):
    body = "\n".join(f"FIND({query})" for query in wanted)
    return dict(zip(wanted, printed(folder, entries, body, FIND).splitlines(), strict=True))


def test_a_query_finds_only_what_is_right_for_it(tmp_path):
    integers = ".integer_count = 1, .integers = (tunekit_integer[]){{2, %d}}"
    entries = [
        entry("rewritten", params={"rewrite.restrict": True}, text="x", conditions=("no overlap",)),
        entry("plain"),
        entry("edited", digest=2),
        entry("fast", digest=2, options="-cl-fast-relaxed-math", driver="r40"),
        entry("five", (16, 16), integers=((2, 5),)),
        entry("minus", (16, 16), integers=((2, -1),)),
        entry("derived", (40, 16), digest=7, needs_sizes=True),
        entry("moved", (24, 16), offset=(8, 0)),
        Entry(sample_subject("old", kernel="old"), Winner(sample_trial(8, TILE=2))),
    ]
    wanted = {
        '64, 32, .digest = 1, .device = " Mali-G76   ", .driver = "r32 "': "plain 64",
        "64, 32, .digest = 1, .accept_conditions = 1": "rewritten 64",
        '64, 32, .digest = 2, .options = ""': "edited 64",
        '64, 32, .digest = 2, .driver = "r32"': "edited 64",
        "64, 32, .digest = 0": "fast 64",
        "64, 32, .digest = 3": "the source has changed",
        '64, 32, .options = "-w"': "the build options differ",
        '64, 32, .driver = "r3"': "the winner was checked under another driver",
        '64, 32, .device = "Mali-G7"': "the kernel was not tuned on this device",
        '64, 32, .device = "Mali-G760"': "the kernel was not tuned on this device",
        '64, 32, .kernel = "z"': "the kernel is not in the table",
        '64, 32, .kernel = "old"': "the winner was stored without its launch",
        '64, 32, .sizes = "n=1"': "this size or offset was not tuned",
        "128, 32, .nearest = 1": "this size or offset was not tuned",
        f"16, 16, {integers % 5}": "five 16",
        f"16, 16, {integers % -1}": "minus 16",
        f"16, 16, {integers % 6}": "the winner was checked with other integer scalars than the query gives",
        "16, 16, .digest = 1": "the winner was checked with other integer scalars than the query gives",
        '0, 0, .digest = 2, .sizes = "n=64"': "fast 64",
        "0, 0, .digest = 2": "this size or offset was not tuned",
        "40, 16, .digest = 7": "the winner depends on its named sizes, and the query gives none",
        '40, 16, .sizes = "n=64"': "derived 40",
        "24, 16, .digest = 1": "this size or offset was not tuned",
        "24, 16, .global_offset = (size_t[]){8, 0}": "moved 24",
    }
    assert answers(tmp_path, entries, wanted) == wanted


def test_the_nearest_size_is_offered_only_where_it_is_right_by_construction(tmp_path):
    proven, alone = {"proven": True}, {"is_local_size_only": True, "integers": ((2, 5),)}
    entries = [
        entry("small", (64, 32), winner=proven, **alone),
        entry("large", (1024, 32), winner=proven, **alone),
        entry("padded", digest=2, winner=proven | {"padded": True}, **alone),
        entry("declared", digest=3, declared_right=True, **alone),
        entry("sees its groups", digest=4, **alone),
        entry("its own baseline", digest=5, winner=proven | {"baseline": sample_trial(8)}, **alone),
        entry("constrained", digest=6, winner=proven),
    ]
    missed = "this size or offset was not tuned"
    wanted = {
        "128, 32, .digest = 1": missed,
        "128, 32, .digest = 1, .nearest = 1": "small 128",
        '512, 32, .digest = 1, .nearest = 1, .driver = "r99"': "large 512",
        "100, 32, .digest = 1, .nearest = 1": missed,
        "100, 32, .digest = 2, .nearest = 1": "padded 104",
        "128, 32, .digest = 3, .nearest = 1": "declared 128",
        **{f"128, 32, .digest = {digest}, .nearest = 1": missed for digest in (4, 5, 6)},
    }
    assert answers(tmp_path, entries, wanted) == wanted


def test_any_source_comes_back_and_the_short_forms_pass_over_rewrites(tmp_path):
    text = 'é"\\ */ ??/ $rows\r\n\t7' + "x" * 9000 + "\n\\"
    entries = [entry("a", params={"rewrite.pad": True}, text=text, integers=((0, -(2**63)), (1, 2**64 - 1)))]
    body = """
        size_t size[] = {64, 32};
        for (unsigned i = 0; i < tunekit_entries[0].source_count; i++) fputs(tunekit_entries[0].source[i], stdout);
        return tunekit_lookup("k", "Mali-G76", 2, size, NULL) || tunekit_lookup_label("a");"""
    assert printed(tmp_path, entries, body) == text


def test_every_step_and_derived_argument_is_given(tmp_path):
    source = "kernel void a(global float *x, local float *t, int n) {} kernel void b(float f, global float *x) {}"
    args = [np.zeros(64, np.float32), tunekit.Local("4 * T"), tunekit.Scalar("64 // T"), tunekit.Scalar("T / 16")]
    steps = [
        tunekit.Step("a", [0, 1, 2], "64 // T", 2),
        tunekit.Step("b", [3, 0], (8, 8), "driver", global_offset=(0, 4)),
    ]
    problem = tunekit.Problem(source, steps, args, params={"T": [1, 8]})
    config = Config({"T": 8}, (2,))
    recipe = Planner(Generator(problem, DeviceInfo("d"))).source_of(config).recipe
    body = r"""
        const tunekit_entry *e = tunekit_entries;
        for (const tunekit_launch *l = e->steps; l < e->steps + e->step_count; l++)
            printf("%s %u %zu %zu %zu %u\n", l->kernel, l->work_dim, l->global_size[0], l->local_size[0],
                   l->global_offset[1], l->arguments[0]);
        printf("%u=%lld %lld %g", e->local_memory->position, e->local_memory->value,
               e->computed[0].integer, e->computed[1].real);"""
    entries = [Entry(sample_subject(), Winner(Trial(config, Status.ok), recipe=recipe))]
    assert printed(tmp_path, entries, body).splitlines() == ["a 1 8 2 0 0", "b 2 8 0 4 3", "1=32 8 0.5"]


def test_a_launch_is_not_given_for_other_sizes_or_scalars_that_share_its_global_size(tmp_path):
    def tuned(digest, args, global_size=("n", 32), params=None, **options):
        args, params = [np.zeros(64, np.float32), *args], params or {}
        listed = {name: [4, value] for name, value in params.items()}
        problem = tunekit.Problem(
            "kernel void k() {}", "k", args, global_size, params=listed, sizes={"n": 64, "depth": 253}, **options
        )
        config = Config(params, (1, 1))
        recipe = replace(Planner(Generator(problem, DeviceInfo("d"))).source_of(config).recipe, files_digest=digest)
        subject = sample_subject(str(digest), kernel="k", label="tuned", global_size=(64, 32), sizes=problem.sizes)
        return Entry(subject, Winner(Trial(config, Status.ok), DRIVERS_CHOICE, proven=not params, recipe=recipe))

    entries = [
        tuned(1, [tunekit.Local("4 * depth")]),
        tuned(2, [tunekit.Scalar("depth")]),
        tuned(3, [tunekit.Local("4 * n")]),
        tuned(4, [253, tunekit.Local(4 * 253)]),
        tuned(5, [253], ("ceil_div(depth, PER)", 32), {"PER": 1}, right_at_every_size=True),
    ]
    integers = ".integer_count = 1, .integers = (tunekit_integer[]){{1, %d}}"
    unsized = "the winner depends on its named sizes, and the query gives none"
    other_scalars = "the winner was checked with other integer scalars than the query gives"
    wanted = {
        "64, 32, .digest = 1": unsized,
        '64, 32, .digest = 1, .sizes = "n=64,depth=253"': "tuned 64",
        '64, 32, .digest = 1, .sizes = "n=64,depth=256"': "this size or offset was not tuned",
        "64, 32, .digest = 2": unsized,
        "64, 32, .digest = 3": "tuned 64",
        f"64, 32, .digest = 4, {integers % 253}": "tuned 64",
        f"64, 32, .digest = 4, {integers % 256}": other_scalars,
        f"64, 32, .digest = 5, {integers % 253}": "tuned 253",
        f"64, 32, .digest = 5, {integers % 256}": other_scalars,
    }
    assert answers(tmp_path, entries, wanted) == wanted
    short_form = 'size_t size[] = {64, 32}; return !tunekit_lookup("k", "Mali-G76", 2, size, NULL);'
    assert printed(tmp_path, entries[:1], short_form) == ""
    with tunekit.open_table(tmp_path / "t.jsonl") as table:
        table.store(entries[0].subject, winner=entries[0].winner)
    with tunekit.open_table(tmp_path / "t.jsonl") as table:
        assert table.entries()[0].winner.recipe.launch_needs_sizes


def test_the_defines_are_those_of_the_build(tmp_path):
    def recipe(area):
        source, params = "kernel void k(global int *x) { *x = AREA; }", {"B": [2, 4], "SPLIT": [1, 2]}
        problem = tunekit.Problem(
            source, "k", [np.zeros(1, np.int32)], "8 // SPLIT", params=params, sizes={"n": 3}, derived={"AREA": area}
        )
        return Planner(Generator(problem, DeviceInfo("d"))).source_of(Config({"B": 4, "SPLIT": 2})).recipe

    made = recipe("B * n")
    entries = [Entry(sample_subject(), Winner(DRIVERS_CHOICE, recipe=made))]
    lines = printed(tmp_path, entries, "fputs(tunekit_entries->defines, stdout);").splitlines()
    assert sorted(lines) == ["#define AREA 12", "#define B 4", "#define SPLIT 2"] and made.needs_sizes
    other = recipe("B + n").makeup
    assert (other.source != made.makeup.source, other.ranges) == (True, made.makeup.ranges)


def literal(text):
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode()) + '"'


def test_c_and_python_agree_on_the_digest_of_any_text(tmp_path):
    rng = random.Random(0)
    parts = ["/", "*", "//", "/*", "*/", "\\", "\n", "\r", "\r\n", " ", "\t", '"', "'", "a", "#", "é", "\ufeff"]
    texts = ["".join(rng.choices(parts, k=rng.randrange(16))) for _ in range(3000)]
    body = f"""
        static const char *const texts[] = {{{", ".join(map(literal, texts))}}};
        for (int i = 0; i < {len(texts)}; i++)
            printf("%llu\\n", tunekit_digest(tunekit_digest(0, "first"), texts[i]));"""
    digests = map(int, printed(tmp_path, [], body).split())
    assert [text for text, got in zip(texts, digests, strict=True) if got != files_digest(["first", text])] == []


@pytest.mark.parametrize(
    ("edited", "is_same"),
    [
        ('// New.\n#define A 1 /* one,\n two */\n\n   f(A,  "x // y"); // done\n', True),
        ('#define A \\\n1\r\nf(A, "x // y");', True),
        ('#define A 1 f(A, "x // y");', False),
        ('#define A 1 // \\\nf(A, "x // y");', False),
        ('#define A 1\nf(A, "x // z");', False),
        ('#define A 1\nf(A, "x  // y");', False),
    ],
)
def test_a_digest_changes_with_anything_but_comments_and_spacing(edited, is_same):
    original = '#define A 1\nf(A, "x // y");'
    assert (files_digest([edited]) == files_digest([original])) is is_same
    assert (essence_digest(edited) == essence_digest(original)) is is_same


def test_the_digests_cover_included_files_but_not_their_comments(tmp_path):
    def recipe(main, included):
        (tmp_path / "k.cl").write_text(main)
        (tmp_path / "step.h").write_text(included)
        problem = tunekit.Problem(tmp_path / "k.cl", "k", [], 64)
        return Planner(Generator(problem, DeviceInfo("d"))).source_of(Config()).recipe

    main, included = '#include "step.h"\nkernel void k() {}', "#pragma once\n#define STEP 1"
    first = recipe(main, included)
    assert first.files_digest == files_digest([main, included])
    assert recipe(f"// One.\n// Two.\n{main}", f"{included} // Why.") == first
    edited = recipe(main, included + "0")
    assert edited.files_digest != first.files_digest and edited.makeup.source != first.makeup.source
