"""The manual's commands run, and what it names exists."""

import itertools
import re
import shlex
from pathlib import Path

import pytest
import typer

import undrift
from undrift.cli import app
from undrift.io.output import write_log, write_recording
from undrift.learn import bias

from makers import noisy, still

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def text(name):
    return PAGES[name].read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", text(name), re.S)


def commands(name):
    lines = "".join(blocks(name, "sh")).splitlines()
    return [shlex.split(x, comments=True) for x in lines if x.startswith(("undrift ", "mkdir "))]


@pytest.fixture
def own_logs(runs, tmp_path, monkeypatch):
    """What the pages take a reader to have. Training is cut short."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(undrift.Training, "preset", lambda _: undrift.Training(steps=10, checks=2))
    monkeypatch.setattr(bias, "STEPS", 10)
    for name, run in zip(["1", "2", "3", "test"], runs, strict=True):
        write_recording(Path(f"simulated-{name}"), run)
    scenario = undrift.load_scenario("by-hand").but(rate=50.0)
    for seed, name in enumerate(["by-hand.csv", "again.csv", "flight.csv"]):
        write_log(Path(name), undrift.simulate_scenario(scenario, seed).recording.imu)
    write_log(Path("still.csv"), noisy(still(60)))


@pytest.mark.parametrize("name", [name for name in PAGES if commands(name)])
def test_the_commands_run(name, cli, own_logs):
    for block in blocks(name, "toml"):
        if named := re.match(r"# (\S+\.toml)\n", block):
            Path(named[1]).write_text(block, encoding="utf-8")
    for program, *arguments in commands(name):
        if program == "mkdir":
            Path(*arguments).mkdir()
            continue
        out, _, status = cli(*arguments)
        assert not status, arguments
        written = [b for a, b in itertools.pairwise(arguments) if a in ("-o", "--report")]
        assert all(Path(path).exists() for path in written) and (written or out), arguments


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name, "python")])
def test_the_python_runs(name, own_logs, capsys):
    for block in blocks(name, "python"):
        exec(block, {})
    assert re.search(r"\d", capsys.readouterr().out)


@pytest.mark.parametrize("name", PAGES)
def test_options_and_links_exist(name):
    parameters = [p for c in typer.main.get_command(app).commands.values() for p in c.params]
    options = {flag for p in parameters for flag in (*p.opts, *p.secondary_opts)}
    assert set(re.findall(r"(?<![-\w])--[a-z][-a-z]+", text(name))) <= options | {
        "--help",
        "--nthreads",
    }
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text(name)):
        path = PAGES[name].parent / target if target else PAGES[name]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_public_name_is_in_the_manual():
    words = set(re.findall(r"\w+", "".join(map(text, PAGES))))
    assert set(undrift.__all__) <= words
