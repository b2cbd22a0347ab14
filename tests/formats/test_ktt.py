import json

import pytest

import tunekit
from tunekit.cli.table import import_
from tunekit.formats.recorded import read_recorded
from tunekit.plugin import Status


def result(width, duration, status="Ok", label="Blur", kernels=("blur",)):
    details = {
        "EnergyConsumption": 0.25,
        "CompilationData": {"RegistersCount": 12},
        "ProfilingData": {"Counters": [{"Name": "occupancy", "Value": 0.5}]},
    }
    return {
        "KernelName": label,
        "Status": status,
        "TotalDuration": duration,
        "TotalOverhead": 1000 - duration,
        "Configuration": [{"Name": "W", "Value": width}, {"Name": "FAST", "Value": True}, {"Name": "T", "Value": "8"}],
        "ComputationResults": [{"KernelFunction": kernel, "Duration": duration, **details} for kernel in kernels],
    }


XML = """<?xml version="1.0"?>
<TuningData>
  <Metadata Device="Some GPU" KttVersion="2.1" TimeUnit="Microseconds" />
  <Results>
    <KernelResult KernelName="Blur" Status="Ok" TotalDuration="80.0" TotalOverhead="920">
      <Configuration>
        <Pair Name="W" Value="1" ValueType="UnsignedInt" />
        <Pair Name="FAST" Value="true" ValueType="Bool" />
        <Pair Name="T" Value="8" ValueType="String" />
      </Configuration>
      <ComputationResults>
        <ComputationResult KernelFunction="blur" Duration="80" EnergyConsumption="0.25">
          <CompilationData RegistersCount="12" />
          <ProfilingData><Counters><Counter Name="occupancy" Value="0.5" /></Counters></ProfilingData>
        </ComputationResult>
      </ComputationResults>
    </KernelResult>
  </Results>
</TuningData>
"""


@pytest.fixture
def saved(tmp_path):
    def saved(*results, unit="Microseconds"):
        path = tmp_path / "run.json"
        path.write_text(json.dumps({"Metadata": {"Device": "Some GPU", "TimeUnit": unit}, "Results": results}))
        return path

    return saved


def test_results_replay_in_their_own_unit(saved):
    failures = {"ValidationFailed": Status.wrong, "CompilationFailed": Status.build_failed}
    failures |= {"DeviceLimitsExceeded": Status.launch_failed, "ComputationFailed": Status.launch_failed}
    path = saved(result(1, 80), result(2, 50), *(result(i, 1, word, kernels=()) for i, word in enumerate(failures, 3)))
    [found] = read_recorded(path)
    assert (found.subject.kernel, found.subject.device.name) == ("blur", "Some GPU")
    assert [trial.status for trial in found.trials] == [Status.ok, Status.ok, *failures.values()]
    best = tunekit.replay(path, strategy="exhaustive").best
    assert (best.config.params["W"], best.time_ms) == (2, pytest.approx(0.05))
    assert found.numbers(best.config) == pytest.approx(
        {"time": 0.05, "EnergyConsumption": 0.25, "RegistersCount": 12, "occupancy": 0.5}
    )


def test_each_kernel_is_a_subject_and_energies_add_up(saved):
    blur, both = read_recorded(saved(result(1, 80), result(1, 90, label="Both", kernels=("rows", "columns"))))
    assert (blur.subject.kernel, both.subject.kernel) == ("blur", "Both")
    numbers = both.numbers(both.trials[0].config)
    assert (numbers["EnergyConsumption"], numbers["rows.RegistersCount"]) == (0.5, 12)


def test_xml_gives_what_json_does(saved, tmp_path):
    (tmp_path / "run.xml").write_text(XML)
    [xml], [twin] = read_recorded(tmp_path / "run.xml"), read_recorded(saved(result(1, 80)))
    assert (xml.subject, xml.trials) == (twin.subject, twin.trials)
    assert xml.numbers(xml.trials[0].config) == twin.numbers(twin.trials[0].config)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (XML[:-30], "not valid XML"),
        (XML.replace("Microseconds", "Weeks"), "Metadata.TimeUnit: 'Weeks' is no unit"),
        (XML.replace('"Ok"', '"Fine"'), "Results.0.Status"),
        ("<!DOCTYPE html><html/>", "some other file"),
        ('<a><Metadata TimeUnit="Seconds"/><Results/></a>', "no measurements"),
    ],
    ids=range(5),
)
def test_a_bad_file_gets_one_clear_error(tmp_path, text, message):
    (tmp_path / "run.xml").write_text(text)
    with pytest.raises(tunekit.TunekitError, match=message):
        read_recorded(tmp_path / "run.xml")


def test_xml_imports(tmp_path):
    (path := tmp_path / "run.xml").write_text(XML)
    import_([path], tmp_path / "t.db")
    assert tunekit.replay(tmp_path / "t.db").best.time_ms == pytest.approx(0.08)


@pytest.mark.parametrize("kernels", [("blur",), ("rows", "columns")])
def test_quoted_numbers_read_as_plain_ones(tmp_path, kernels):
    row = result(4, 80, kernels=kernels)
    row["Configuration"][0]["ValueType"] = "UnsignedInt"
    clean = json.dumps({"Metadata": {"TimeUnit": "Microseconds"}, "Results": [row]})
    found = []
    for text in (clean, json.dumps(json.loads(clean, parse_int=str, parse_float=str))):
        (tmp_path / "run.json").write_text(text)
        found += read_recorded(tmp_path / "run.json")
    assert found[0] == found[1]
    assert found[1].trials[0].observed["EnergyConsumption"] == (0.25 * len(kernels),)
