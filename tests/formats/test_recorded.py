import gzip
import importlib.util
import json
from pathlib import Path

import jsonschema
import pytest
from t4_files import write_t4

from tunekit import TunekitError
from tunekit.formats import recorded
from tunekit.formats.recorded import read_recordings
from tunekit.plugin import Config, DeviceInfo, Status, Subject, Trial

HEAD = """{
"device_name": "Some GPU",
"kernel_name": "blur",
"problem_size": [64, 32],
"tune_params_keys": ["bx", "type"],
"tune_params": {"bx": [1, 2, 4, 8, 16], "type": ["float"]},
"cache": {"""
ROWS = """
"1,float": {"bx": 1, "type": "float", "time": 2.0, "times": [1.0, 2.0, 3.0], "compile_time": 500},
"2,float": {"bx": 2, "type": "float", "time": "CompilationFailedConfig"},
"4,float": {"bx": 4, "type": "float", "__error__": "RuntimeFailedConfig"},
"8,float": {"bx": 8, "type": "float", "time": "InvalidConfig"},
"16,float": {"bx": 16, "type": "float", "time": 1}"""
CACHE = HEAD + ROWS + "}\n}"
SUBJECT = Subject("id", "launch", "code", "label", "blur", DeviceInfo("Some GPU"), (64, 32), {"n": 64})
TRIALS = [
    Trial(Config({"A": 1, "T": "half"}), Status.ok, (1.5, 2.5), cost_s=0.25),
    Trial(Config({"A": 1, "T": "half"}, (8, 4)), Status.ok, (1.0,), cost_s=0.25),
    *(Trial(Config({"A": 2, "T": s.value}, (8, 4)), s, message="why") for s in Status if s is not Status.ok),
]


def t4(unit="miliseconds", **fields):
    row = {"configuration": {"bx": 1}, "times": {}, "invalidity": "correct", "correctness": 1} | fields
    return json.dumps({"metadata": {"timeunit": unit}, "results": [row]})


@pytest.fixture
def read(tmp_path):
    def read(content, name="run.json", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        [recording] = read_recordings(tmp_path / name, **options)
        return recording

    return read


def test_reads_a_cache(read):
    subject, trials = read(CACHE)
    assert (subject.kernel, subject.device.name, subject.global_size) == ("blur", "Some GPU", (64, 32))
    assert [(t.config.params["bx"], t.status, t.samples_ms, t.cost_s) for t in trials] == [
        (1, Status.ok, (1, 2, 3), 0.5),
        (2, Status.build_failed, (), 0),
        (4, Status.launch_failed, (), 0),
        (16, Status.ok, (1,), 0),
    ]


@pytest.mark.parametrize("tail", ["", ",", ",\n", ',\n"32,fl', ',\n"32,float": {"bx": 32, "type": "float", "time": 1'])
def test_a_killed_run_keeps_its_whole_rows(read, tail):
    assert read(HEAD + ROWS + tail) == read(CACHE)


def test_the_way_it_was_saved_changes_nothing(read):
    windows = ("\ufeff" + CACHE.replace("\n", "\r\n")).encode()
    assert read(gzip.compress(windows), "é b.JSON.GZ") == read(CACHE)


def test_other_devices_and_sizes_are_other_subjects(read):
    texts = [CACHE, CACHE.replace("Some", "Other"), CACHE.replace("64", "128")]
    assert len({read(text)[0].id for text in texts}) == 3


@pytest.mark.parametrize(("unit", "time_ms"), [("miliseconds", 4), ("Microseconds", 0.004), ("seconds", 4000)])
def test_t4_units(read, unit, time_ms):
    for fields in ({"times": {"runtimes": [4]}}, {"measurements": [{"name": "TotalDuration", "value": 4}]}):
        assert read(t4(unit, **fields))[1][0].time_ms == time_ms


def test_t4_is_named_after_its_file_unless_told(read):
    assert read(t4(), "blur.T4.json")[0].kernel == "blur"
    assert read(t4(), kernel="sharpen")[0].kernel == "sharpen"


@pytest.mark.parametrize("time", [0, -1, float("nan"), float("inf")])
def test_an_impossible_time_is_a_failure(read, time):
    assert not read(t4(times={"runtimes": [time]}))[1][0].ok


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: this is not valid JSON"),
        ("[]", "neither a Kernel Tuner cache"),
        pytest.param("[" * 100_000, "recursion", id="deep"),
        (CACHE.replace('"bx": 2,', '"bx": 2'), "line 9: this is not valid JSON"),
        (CACHE.replace('"bx": 2,', ""), "2,float: the parameter 'bx'"),
        (CACHE.replace('"time": 1}', '"time": "fast"}'), "'time' must be a number"),
        (HEAD + "}}", "no measurements"),
        (t4()[:-5], "not valid JSON"),
        (t4("minutes"), "metadata.timeunit"),
        (t4(invalidity="fine"), "results.0.invalidity"),
        (t4(configuration={"local_x": "wide"}), "whole numbers"),
        ('{"schema_version": "2.0.0", "results": []}', "schema_version"),
        (CACHE.encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: repr(value[-20:]),
)
def test_a_bad_file_gets_one_clear_error(read, content, message):
    with pytest.raises(TunekitError, match=message):
        read(content)


def test_bad_and_oversized_archives(read, monkeypatch):
    with pytest.raises(TunekitError, match="cannot read"):
        read(gzip.compress(CACHE.encode())[:-20], "run.json.gz")
    monkeypatch.setattr(recorded, "MAX_BYTES", 1 << 20)
    with pytest.raises(TunekitError, match="limit of 1 MiB"):
        read(gzip.compress(b" " * (3 << 20)), "run.json.gz")


@pytest.mark.parametrize("name", ["out.json", "out.json.gz"])
def test_written_t4_reads_back(tmp_path, name):
    write_t4(SUBJECT, TRIALS, tmp_path / name)
    [(subject, trials)] = read_recordings(tmp_path / name)
    assert (subject.kernel, subject.device.name, subject.sizes) == ("blur", "Some GPU", {"n": 64})
    for before, after in zip(TRIALS, trials, strict=True):
        assert (after.config, after.samples_ms, after.message) == (before.config, before.samples_ms, before.message)
        assert after.cost_s == pytest.approx(before.cost_s)
        assert after.status is (Status.launch_failed if before.status is Status.crashed else before.status)


def test_written_t4_fits_its_schema(tmp_path):
    if (package := importlib.util.find_spec("kernel_tuner")) is None:
        pytest.skip("the schema comes with Kernel Tuner")
    schema = json.loads((Path(package.origin).parent / "schema/T4/1.0.0/results-schema.json").read_text())
    write_t4(SUBJECT, TRIALS, tmp_path / "out.json")
    validator = jsonschema.Draft202012Validator(schema)
    assert not list(validator.iter_errors(json.loads((tmp_path / "out.json").read_text())))


@pytest.mark.parametrize(("unit", "time_ms"), [("Microseconds", 0.05), ("us", 0.05), ("µs", 0.05), ("s", 50_000)])
def test_a_t4_unit_may_stand_on_the_measurement_alone(read, unit, time_ms):
    times = {"compilation_time": 1000, "runtimes": [50]}
    failed = {"configuration": {"W": 1}, "times": {"compilation_time": 1000}, "invalidity": "compile"}
    measured = [{"name": "TotalDuration", "value": 50, "unit": unit}]
    worked = {"configuration": {"W": 2}, "times": times, "invalidity": "correct", "measurements": measured}
    _, (first, second) = read(json.dumps({"results": [failed, worked]}))
    assert second.time_ms == pytest.approx(time_ms)
    assert (first.cost_s, second.cost_s) == pytest.approx((20 * time_ms / 1e3, 21 * time_ms / 1e3))


def test_a_t4_measurement_keeps_its_own_unit_and_an_unknown_one_is_refused(read):
    assert read(t4("seconds", measurements=[{"name": "time", "value": 4, "unit": "ms"}]))[1][0].time_ms == 4
    with pytest.raises(TunekitError, match="'cycles' is no unit of time"):
        read(t4(measurements=[{"name": "time", "value": 4, "unit": "cycles"}]))


def test_ktts_t4_names_its_device_and_has_numbers_as_text(read):
    document = json.loads(t4(configuration={"W": "32", "T": "half"}, times={"runtimes": [1]}))
    document["metadata"] |= {"autotuner": "KTT", "device": "Some GPU"}
    subject, [trial] = read(json.dumps(document))
    assert (subject.device.name, trial.config.params) == ("Some GPU", {"W": 32, "T": "half"})


def test_tuples_and_nulls_become_text(read):
    rows = {str(i): {"p": value, "time": 1} for i, value in enumerate([[1, 2], [[1], "a"], None])}
    _, trials = read(json.dumps({"tune_params_keys": ["p"], "cache": rows}))
    assert [trial.config.params["p"] for trial in trials] == ["(1, 2)", "((1,), 'a')", "None"]
    assert read(t4(configuration={"p": [1, 2], "q": None}))[1][0].config.params == {"p": "(1, 2)", "q": "None"}


@pytest.mark.parametrize(
    ("objective", "higher"), [("GFLOP/s", True), ("nvml_energy", False), ("score", True), ("oomph", None)]
)
def test_other_numbers_and_the_objective_are_kept(tmp_path, objective, higher):
    cache = CACHE.replace('"cache"', f'"objective": "{objective}", "cache"')
    cache = cache.replace("500}", f'500, "{objective}": 7, "note": "x", "bad": NaN, "framework_time": 3}}')
    measured = [{"name": "TotalDuration", "value": 2000, "unit": "us"}, {"name": objective, "value": 7}]
    for text in (cache, t4(measurements=measured, objectives=[objective])):
        (tmp_path / "run.json").write_text(text)
        [found] = recorded.read_recorded(tmp_path / "run.json")
        assert found.objective == (("time", False) if higher is None else (objective, higher))
        assert found.undirected == (objective if higher is None else "")
        assert found.numbers(found.trials[0].config) == {"time": 2, objective: 7}
        assert not any(found.numbers(trial.config) for trial in found.trials if not trial.ok)


@pytest.mark.parametrize("spelling", ["65536.0", "6.5536e4", '"65536"'])
def test_the_spelling_of_a_size_does_not_change_the_problem(read, spelling):
    clean = t4(times={"runtimes": [1]}).replace('"timeunit"', '"sizes": {"n": N}, "problem_size": [N], "timeunit"')
    subject = read(clean.replace("N", spelling))[0]
    assert subject == read(clean.replace("N", "65536"))[0] and subject.global_size == (65536,)


def test_quoted_readings_are_numbers(read):
    def with_readings(time, energy):
        return read(t4(measurements=[{"name": "time", "value": time}, {"name": "energy", "value": energy}]))

    assert with_readings("2.5", "1e-05") == with_readings(2.5, 1e-5)
    assert read(CACHE.replace('"time": 1}', '"time": "1"}')) == read(CACHE)
    with pytest.raises(TunekitError, match="'energy' is '1,250', where a comma is ambiguous"):
        with_readings(2.5, "1,250")
