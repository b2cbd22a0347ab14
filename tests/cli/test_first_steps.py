"""What someone meets who has not read the manual."""

from importlib.metadata import metadata, version

import pytest
from typer.testing import CliRunner

import tunekit
from tunekit.cli.commands import app
from tunekit.errors import InputError, TunekitError, needs_extra
from tunekit.runtime.programs.profile import KernelUse, LaunchUse, Profile
from tunekit.runtime.programs.summary import run_text


def test_a_file_name_in_place_of_a_problem():
    with pytest.raises(InputError, match="load_problem"):
        tunekit.tune("blur.toml")


def test_the_version():
    assert tunekit.__version__ == version("tunekit-opencl")
    assert CliRunner().invoke(app, ["--version"]).output == f"tunekit {version('tunekit-opencl')}\n"


@pytest.mark.parametrize("group", [[], ["table"]])
def test_no_commands_summary_is_cut_off(group):
    assert "..." not in CliRunner().invoke(app, [*group, "--help"]).output.partition("Commands:")[2]


@pytest.mark.parametrize(
    ("words", "advice"), [(["tune", "app.py"], "tunekit run app.py"), (["run", "blur.toml"], "tunekit tune")]
)
def test_the_wrong_command_names_the_right_one(words, advice):
    with pytest.raises(InputError, match=advice):
        CliRunner().invoke(app, words, catch_exceptions=False)


def test_an_extra_is_installed_by_name_and_not_from_the_users_folder():
    with pytest.raises(TunekitError) as raised, needs_extra("report", "a report"):
        raise ModuleNotFoundError(name="jinja2")
    assert f'pip install "{metadata("tunekit-opencl")["Name"]}[report]"' in str(raised.value)


@pytest.mark.parametrize("unfinished", [False, True])
def test_a_run_says_how_to_finish_a_search(unfinished):
    use = LaunchUse("add", [64], None, launches=1, device_ms=1.0, speedup=2.0, unfinished=unfinished)
    text = run_text(Profile([KernelUse("add", "build", "device", "0:0", sizes=[use])]), "t.db")
    assert ("--tune-for 60" in text) == unfinished
