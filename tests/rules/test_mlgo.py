import random
import re
from pathlib import Path

import pytest

from tunekit.errors import InputError
from tunekit.kernels.gemm import Gemm
from tunekit.records import DeviceInfo, Subject
from tunekit.rules.files import load_rules
from tunekit.rules.fitting import Fitter
from tunekit.rules.mlgo import GemmTree, format_mlgo, parse_mlgo
from tunekit.rules.rules import Case

FIXTURE = Path(__file__).parents[1] / "fixtures" / "gemm-v1.mlgo"
TEXT, G76 = FIXTURE.read_text(), DeviceInfo("Mali-G76")


def first(rules, m, n=64, k=64, device=G76, dtype="float32"):
    sizes = {"m": m, "n": n, "k": k, "batch": 1, "dtype": dtype}
    subject = Subject("", "", "", "", "any", device, sizes=sizes, operation="gemm")
    return next((config.params for rule in rules for config, _ in rule.answers(subject)), None)


def test_the_kind_leads_to_its_blocks():
    rules = load_rules(FIXTURE)
    assert first(rules, 100) == {"KIND": "reshaped_only_rhs", "M0": 5, "N0": 4, "K0": 4, "H0": 2}
    assert first(rules, 101, k=128) == {"KIND": "reshaped", "M0": 4, "N0": 8, "K0": 4, "V0": 2, "H0": 4}
    assert first(rules, 100, dtype="float16") is first(rules, 100, device=DeviceInfo("Mali-G77")) is None


@pytest.mark.parametrize(("m", "blocks"), [(100, (4, 4, 4, 2)), (1, (1, 8, 16, 8))])
def test_its_answers_fit_the_bundled_gemm(m, blocks):
    fitter = Fitter(Gemm(m, 64, 64).sample(), G76)
    params = fitter.fitted(next(load_rules(FIXTURE)[0].answers(fitter.subject))[0], True).params
    assert [params[name] for name in ("KIND", "M0", "N0", "K0", "H0")] == ["reshaped_only_rhs", *blocks]


@pytest.mark.parametrize("text", [TEXT.replace("\n", ","), TEXT.replace(", ", " ,\n\t"), TEXT.upper()])
def test_separators_and_letter_case_do_not_matter(text):
    assert parse_mlgo(text, "f") == parse_mlgo(TEXT, "f")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[1,2,1]", "[2,0,0]", "line 2: .*upgrade"),
        ("200.5", "200,5", "line 11: .*decimal point"),
        ("r_mnk", "r_mkn", "line 11: there is no feature"),
        ("200.5, 1, 2", "200.5, 1, 1", "node 1 of tree 0 is missing, or is reached twice"),
        ("200.5, 1, 2", "200.5, 0, 2", "reached twice"),
        ("l, 2, gemm-type", "l, 1, gemm-type", "node 1 appears twice"),
        ("<heuristic, 2>", "<heuristic, 2>\nl, 7, gemm-config-reshaped, [4,8,4,2,4,1,0,1,0]", "cannot be reached"),
        ("<heuristic, 2>", "<heuristic, 3>", "not in the heuristics table"),
        ("1, g76", "0, g76", "repeats"),
        ("[5,4,4,2,1,1,0]", "[5,4,4]", "7 whole numbers"),
        (TEXT[TEXT.index("<heuristic, 2>") :], "", "tree 2 .* has no block"),
    ],
)
def test_faults(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_mlgo(TEXT.replace(old, new), "f")


def test_damage_never_crashes():
    rng, pieces, refused = random.Random(0), re.split(r"([,\n\[\]])", TEXT), 0
    for _ in range(500):
        damaged = list(pieces)
        damaged[rng.randrange(len(pieces))] = rng.choice([*pieces, "", "9" * 400 + ".", "\0", "²"])
        try:
            first(parse_mlgo("".join(damaged), "f"), 100)
        except InputError:
            refused += 1
    assert 250 < refused < 500


def test_a_written_tree_gives_the_same_answers():
    native = {"KIND": "native", "M0": 1, "N0": 4, "K0": 4}
    small, large = ({"KIND": "reshaped", "M0": m0, "N0": 4, "K0": 8, "V0": 2, "H0": 4} for m0 in (2, 8))
    inner = Case("m <= 64", cases=(Case("m / n <= 0.05", native), Case(params=small)))
    rules = parse_mlgo(format_mlgo([GemmTree(G76, "float32", Case(cases=(inner, Case(params=large))))]), "f")
    assert [first(rules, m) for m in (1, 64, 65)] == [native, small, large]
    with pytest.raises(InputError, match="no GEMM of Arm's"):
        format_mlgo([GemmTree(G76, "float32", Case(params={"KIND": "tiled"}))])
