import gzip
import importlib.util
import json
from pathlib import Path

import jsonschema
import pytest

from tunekit import TunekitError
from tunekit.formats import recorded
from tunekit.formats.recorded import read_recordings
from tunekit.formats.t4 import write_t4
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
