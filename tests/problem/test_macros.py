from dataclasses import replace

import numpy as np
import pytest

import tunekit
from tunekit import Config, Problem, TunekitError
from tunekit.formats.header import format_header
from tunekit.problem.keys import subject_of
from tunekit.problem.macros import macros_for
from tunekit.records import DeviceInfo

pytestmark = pytest.mark.filterwarnings("error::tunekit.TunekitWarning", "ignore::pyopencl.CompilerWarning")

Y = np.zeros(8, np.int32)
FILL = "kernel void k(global int *y) { %s for (int i = 0; i < %s; i++) y[get_global_id(0) * %s + i] = 7; }"


def all_work(problem):
    result = tunekit.tune(problem, "exhaustive")
    assert [trial.message for trial in result.trials] == ["", ""]
    return result


def filling(source, **options):
    return Problem(source, "k", [Y], "8 // tile", local_size=1, params={"tile": [1, 2]}, expected={0: Y + 7}, **options)


def test_a_parameter_of_a_source_function_or_a_size_may_share_a_variables_name():
    all_work(filling(lambda tile: FILL % (f"const int tile = {tile};", "tile", "tile")))
    all_work(filling(FILL % ("int tile = 8 / get_global_size(0);", "tile", "tile")))


def test_macros_are_chosen_and_derived():
    source = FILL % ("\n#ifdef tile\n#error\n#endif\n", "COUNT", "STEP")
    result = all_work(filling(source, macros=[], derived={"COUNT": "tile", "STEP": lambda tile: tile}))
    assert "#define COUNT" in result.source and "#define tile" not in result.source


def test_a_c_header_carries_the_macros_that_were_built(tmp_path):
    problem = filling(FILL % ("", "COUNT", "COUNT"), derived={"COUNT": "tile"})
    best = tunekit.tune(problem, "exhaustive", table=tmp_path / "t.db").best
    with tunekit.open_table(tmp_path / "t.db") as table:
        assert f"#define COUNT {best.config.params['tile']}" in format_header(table.entries())


def test_derived_macros_count_in_the_keys():
    plain = filling("COUNT", derived={"COUNT": "tile * n"}, sizes={"n": 1})
    changes = [{}, {"derived": {"COUNT": "tile + n"}}, {"sizes": {"n": 2}}, {"macros": []}, {"derived": {}}]
    assert len({subject_of(replace(plain, **each), DeviceInfo("d"), (8,)).launch for each in changes}) == len(changes)
    one, two = (replace(plain, derived={"COUNT": lambda tile, by=by: tile * by}) for by in (1, 2))
    assert one.stamp(Config({"tile": 1})) != two.stamp(Config({"tile": 1}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"macros": ["tiles"]}, "did you mean 'tile'"),
        ({"derived": {"tile": 1}}, "cannot name a derived macro"),
        ({"derived": {"A": "til"}}, "derived macro A uses 'til'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(TunekitError, match=message):
        filling("text", **options)


@pytest.mark.parametrize(
    ("text", "value", "is_macro"),
    [
        ("void f(global int *const p) {}", 1, False),
        ("int a, p = 2;", 1, False),
        ("y = v.p;", 1, False),
        ("y = p(1, 2);", 1, False),
        ("typedef float p;", "float", False),
        ("int a[p]; y = sizeof(int) * p; z = p == 2; /* int p; */", 1, True),
        ("#ifndef p\nconst int p = 4;\n#endif", 1, True),
        ("a = p;\n#undef p\nint p;", 1, True),
        ("y = (unsigned p) x + p(3);", "int", True),
        ("kernel void p() {}", "blur", True),
    ],
)
def test_only_a_macro_that_could_not_compile_is_left_out(text, value, is_macro):
    assert bool(macros_for(text, (), {"p": value}, {"p"})) == is_macro


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_a_float_parameter_has_the_precision_of_its_code(name, dtype):
    source = f"kernel void k(global {name} *y) {{ y[0] = fmax(y[0], FLOOR); }}"
    exact = {"expected": {0: [dtype(0.1)]}, "check": tunekit.Tolerance(0, 0)}
    problem = Problem(source, "k", [np.zeros(1, dtype)], 1, local_size=1, params={"FLOOR": [0.1]}, **exact)
    assert tunekit.tune(problem).best.ok


@pytest.mark.parametrize(("bits", "dtype"), [(32, np.float32), (64, np.float64)])
def test_a_float_parameter_follows_a_type_that_the_preprocessor_chooses(bits, dtype):
    source = """
        #if BITS == 64
        typedef double real;
        typedef double2 pair;
        #else
        typedef float real;
        typedef float2 pair;
        #endif
        kernel void k(global real *y) { y[0] = fmax(((pair)y[0]).x, FLOOR); }"""
    exact = {"expected": {0: [dtype(0.1)]}, "check": tunekit.Tolerance(0, 0), "build_options": f"-DBITS={bits}"}
    problem = Problem(source, "k", [np.zeros(1, dtype)], 1, local_size=1, params={"FLOOR": [0.1]}, **exact)
    assert tunekit.tune(problem, "exhaustive").best.ok


@pytest.mark.parametrize(
    ("text", "others", "written"),
    [
        ("double g(double x) { return x; } float f(float x) { return fmax(x, P); }", {}, "0.5f"),
        ("#define LOW(x) fmax(x, P)\ntypedef float real; real f(real x) { return LOW(x); }", {}, "0.5f"),
        ("T f(T x) { return x * P; }", {"T": "float4"}, "0.5f"),
        ("T f(T x, float y) { return x * P; }", {"T": "double"}, 0.5),
        ("typedef struct { double a; } S; float f(S s) { return s.a * P; }", {}, 0.5),
        ("double g(void); float f(void) { return g() * P; }", {}, 0.5),
        ("int f(int n) { return n * P; }", {}, 0.5),
        ("#define CAT(a, b) a##b\n#define F(a) CAT(a, f)\nfloat x = F(P);", {}, 0.5),
        ("float x = P;", {"P": 1e300}, 1e300),
        ("float f(int n) { return convert_double(n) * P; }", {}, 0.5),
        ("#if W\n#define R double\n#else\n#define R float\n#endif\nR f(R x) { return x * P; }", {}, "((R)0.5)"),
        ("#if W\n#define R double\n#else\n#define R float\n#endif\nR f(double x) { return x * P; }", {}, 0.5),
    ],
)
def test_how_a_float_is_written(text, others, written):
    assert dict(macros_for(text, (), {"P": 0.5} | others, ()))["P"] == written


def test_a_file_chooses_and_derives(tmp_path):
    (tmp_path / "k.cl").write_text("A B AREA")
    text = 'source = "k.cl"\nkernel = "k"\nglobal_size = 4\nmacros = "A"\n[params]\nA = [2]\nB = [3]\n'
    (tmp_path / "p.toml").write_text(text + '[derived]\nAREA = "A * B"\n')
    problem = tunekit.load_problem(tmp_path / "p.toml")
    assert problem.macros_of({"A": 2, "B": 3}, problem.text({})) == (("A", 2), ("AREA", 6))
