"""The manual's examples run as written, and its links lead somewhere.

A page's `python` and `sh` blocks run in order, in one interpreter, in a folder that holds `examples/`. A comment on the
line before a block changes that: `<!-- not run: REASON -->` leaves it out, and `<!-- file: NAME -->` saves it.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"(?:^<!-- (?:file: (?P<file>\S+)|not run: (?P<excuse>.+?)) -->\n)?^```(?P<language>\w*)\n(?P<code>(?s:.*?))^```$",
    re.MULTILINE,
)
ASSUMED = {
    "bayesian.md": {"cache.json": "kernel-tuner-cache.json"},
    "tables.md": {"cache.json": "kernel-tuner-cache.json", "acl_tuner.csv": "acl-wbsm.csv"},
    "from-arm.md": {"gemm.mlgo": "gemm-v1.mlgo"},
}
"""By page: the files that a reader brings, and the fixtures that stand in for them."""


def program_of(page):
    """A script that does what the page's reader does. Its tracebacks give the page's line numbers."""
    text, steps = page.read_text("utf-8"), []
    for block in BLOCK.finditer(text):
        code = block["code"]
        if block["file"]:
            steps.append(f"pathlib.Path({block['file']!r}).write_text({code!r}, 'utf-8')")
        elif block["language"] == "python" and not block["excuse"]:
            placed = "\n" * text.count("\n", 0, block.start("code")) + code
            steps.append(f"exec(compile({placed!r}, {str(page)!r}, 'exec'), names)")
        elif block["language"] == "sh" and not block["excuse"]:
            steps.append(f"subprocess.run(['sh', '-exc', {code!r}], check=True)")
    return "\n".join(["import pathlib, subprocess", "names = {'__name__': '__main__'}", *steps]) if steps else ""


def prose_of(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page):
    titles = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def install_plugin(folder):
    """Beside its module, what `pip install` would record."""
    groups = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["entry-points"]
    (record := folder / "climb-0.1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: climb\nVersion: 0.1\n")
    entries = [f"[{group}]\n{name} = {target}\n" for group, points in groups.items() for name, target in points.items()]
    (record / "entry_points.txt").write_text("".join(entries))


@pytest.mark.parametrize("page", [page for page in PAGES if program_of(page)], ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    install_plugin(plugin := tmp_path / "examples" / "plugin")
    for name, fixture in ASSUMED.get(page.name, {}).items():
        shutil.copy(ROOT / "tests" / "fixtures" / fixture, tmp_path / name)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run = subprocess.run(
        [sys.executable, "-c", program_of(page)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "PYTHONPATH": str(plugin)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "TunekitWarning" not in run.stderr and "tunekit: warning" not in run.stderr


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_some_page_runs_each_example(script):
    assert any(re.search(rf"(python|tunekit run) [^\\]*examples/{script.name}", program_of(p)) for p in PAGES)


@pytest.mark.parametrize("name", ["climb.py", "test_climb.py", "lag.py", "test_lag.py"])
def test_the_plugin_page_shows_the_examples_files(name):
    assert (ROOT / "examples" / "plugin" / name).read_text() in (ROOT / "docs" / "plugins.md").read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?://)([^)]+)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken
