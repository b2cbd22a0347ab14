from pathlib import Path

import pytest

from tunekit.errors import InputError
from tunekit.records import Config, DeviceInfo, Subject
from tunekit.rules.files import format_rules, load_rules

FIXTURE = Path(__file__).parents[1] / "fixtures" / "rules-v1.toml"


def answers(device, size):
    subject = Subject("", "", "", "", "k", DeviceInfo(device), size, operation="blur")
    return [config for config, _ in load_rules(FIXTURE)[0].answers(subject)]


def test_the_fixture_answers_inner_cases_first():
    params = {"UNROLL": 4, "MODE": "fast"}
    assert answers("NVIDIA H100", (1024, 4)) == [Config(params, (32, 4)), Config(params), Config()]
    assert answers("Mali-G76", (64,)) == [Config()]
    assert answers("Mali-G77", (64,)) == []


def test_written_rules_read_the_same_after_windows(tmp_path):
    rules, path = load_rules(FIXTURE), tmp_path / "règles 1.txt"
    path.write_text(format_rules(rules), encoding="utf-8-sig", newline="\r\n")
    assert load_rules(path) == rules


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2\nfuture = 1", "upgrade tunekit"),
        ("[[rule]\n", "line 1"),
        ("", "rule is missing"),
        ("[[rule]]\ncase = [{local_size = [0]}]", r"rule\[0\].case\[0\].local_size"),
        ("[[rule]]\ncase = [{local_size = '8x8'}]", r"case\[0\].local_size"),
        ("[[rule]]\ncase = [{when = 'm >', local_size = 1}]", r"case\[0\].when"),
        ("[[rule]]\ncase = [{when = 'm > 1'}]", "gives nothing"),
        ("[[rule]]\ntargets = 'amd'\ncase = [{local_size = 1}]", "targets"),
    ],
)
def test_faults_name_the_file_and_the_place(tmp_path, text, message):
    (path := tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=f"bad.toml: .*{message}"):
        load_rules(path)
