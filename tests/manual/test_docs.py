"""The manual's commands run, and what it names exists."""

import itertools
import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer

import undrift
from undrift.cli import app
from undrift.io.output import write_log, write_recording
from undrift.learn import bias
from undrift.report import summary

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])}
APP = typer.main.get_command(app)
OPTION = re.compile(r"(?<![-\w])--[a-z][-a-z]+")
OF_OTHER_TOOLS = (
    "--index-url",
    "--nthreads",
    "--ros-args",
    "--load",
    "--save",
    "--unit-rotation",
    "--unit-acceleration",
)


def text(name):
    return PAGES[name].read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", text(name), re.S)


def commands(name):
    """Without the demo, which is slow and has a test of its own."""
    lines = "".join(blocks(name, "sh")).splitlines()
    wanted = filter(re.compile(r"(undrift (?!demo)|mkdir )").match, lines)
    return [shlex.split(line, comments=True) for line in wanted]


@pytest.fixture
def own_logs(runs, released, tmp_path, monkeypatch):
    """What the pages take a reader to have. Training is cut short."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(undrift.Training, "preset", lambda _: undrift.Training(steps=10, checks=2))
    monkeypatch.setattr(bias, "STEPS", 10)
    for name, run in zip(["1", "2", "3", "test"], runs, strict=True):
        write_recording(Path(f"simulated-{name}"), run)
    scenario = undrift.load_scenario("by-hand").but(rate=50.0)
    for seed, name in enumerate(["by-hand.csv", "again.csv", "flight.csv"]):
        write_log(Path(name), undrift.simulate_scenario(scenario, seed).recording.imu)
    at_rest = undrift.load_scenario("rest", duration=600).but(rate=50.0)
    write_log(Path("still.csv"), undrift.simulate_scenario(at_rest).recording.imu)
    shutil.copy(released, "imu.json")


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
    parameters = [p for c in (APP, *APP.commands.values()) for p in c.params]
    options = {flag for p in parameters for flag in (*p.opts, *p.secondary_opts)}
    removed = {"--fit-latency"} if name == "CHANGELOG.md" else set()
    assert set(OPTION.findall(text(name))) <= {*options, *removed, "--help", *OF_OTHER_TOOLS}
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text(name)):
        path = PAGES[name].parent / target if target else PAGES[name]
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_public_name_is_in_the_manual():
    words = set(re.findall(r"\w+", "".join(map(text, PAGES))))
    assert set(undrift.__all__) <= words


def test_every_command_is_listed_and_every_option_is_in_the_manual():
    manual = set(OPTION.findall("".join(map(text, PAGES))))
    for name, command in APP.commands.items():
        assert f"`{name}`" in text("commands.md")
        for p in command.params:
            if p.param_type_name == "option" and not p.hidden and "-o" not in p.opts:
                assert manual & {*p.opts, *p.secondary_opts}, (name, p.opts)


def test_every_verdict_that_fit_prints_is_explained():
    assert all(f"| {verdict} |" in text("bench.md") for verdict in summary._VERDICTS.values())
