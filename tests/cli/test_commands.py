import json

import matplotlib.image
import numpy as np
import pytest
from typer.main import get_command

import mmab_env
from mmab_env import PiecewiseMeans, PlayerMeans, PlayerSchedule, PoissonArrivals, UniformMeans
from mmab_env.cli.main import app, walk_commands

MATRIX = PlayerMeans([[0.9, 0.2], [0.8, 0.7]])
GAME = "--means 0.9,0.8,0.5 --players 2 --horizon 1e3"


def test_run_prints_the_result_of_simulate(run_mmab):
    status, stdout, _ = run_mmab(f"run -a rnd-selfish-klucb:c=3 -a 'oracle + random' {GAME} --runs 5 --seed 3 --json")
    first, mixed = json.loads(stdout)["results"]
    game = {"means": [0.9, 0.8, 0.5], "n_players": 2, "horizon": 1000}
    regret = mmab_env.simulate("rnd-selfish-klucb:c=3", runs=5, seed=3, **game).final_regret
    assert status == 0
    assert first["final_regret"] == regret.tolist()
    assert first["margin_95"] == pytest.approx(2.776445 * regret.std(ddof=1) / np.sqrt(5))
    assert (mixed["role"], mixed["knows"]) == ("oracle", ["K", "means", "seat"])


def test_run_prints_a_table_and_initialization_note_and_saves_a_figure(run_mmab):
    line = "run -a oracle -a sic-mmab-adapted:mu_min=0.01 --means uniform:4 --players 2-3 --horizon 500 --runs 1"
    status, stdout, stderr = run_mmab(f"{line} --figure plots/regret.png")
    assert status == 0
    assert stdout.splitlines()[3].split()[:5] == ["oracle", "0", "-", "0", "100.0%"]
    assert "K, T, mu_min=0.01" in stdout
    assert "sic-mmab-adapted:mu_min=0.01 did not finish its initialization phase" in stderr
    assert matplotlib.image.imread("plots/regret.png").std() > 0


def test_agent_is_imported_from_the_working_directory_and_its_name_is_not_markup(run_mmab, tmp_path):
    source = "class Mine:\n    def __init__(self, note): pass\n    def act(self, observation): return 0\n"
    (tmp_path / "my_cli_agent.py").write_text(source)
    name = r"my_cli_agent:Mine:note=[/bold]$\bad$"
    status, stdout, _ = run_mmab(f"run -a '{name}' {GAME} --figure mine.svg")
    assert status == 0
    assert name in stdout
    assert "1,700" in stdout


def test_agents_lists_every_agent_and_describes_one(run_mmab):
    agents = {agent["name"]: agent for agent in json.loads(run_mmab("agents --json")[1])}
    assert list(agents) == mmab_env.agent_names()
    assert agents["sic-mmab-adapted"]["knows"] == ["K", "T", "mu_min"]
    assert all(agent["description"] for agent in agents.values())
    assert "Boursier and Perchet" in run_mmab("agents sic-mmab")[1]


def test_trace_close_up_starts_near_the_first_message(run_mmab, tmp_path):
    assert run_mmab(f"trace -a sic-mmab {GAME} --feedback collision --rounds 50 --figure message.svg")[0] == 0
    svg_text = (tmp_path / "message.svg").read_text()
    assert "communicate" in svg_text
    assert "Rounds 1 to" not in svg_text
    assert run_mmab("trace -a oracle --means 0.5 --players 2 --horizon 1 --allow-idle")[0] == 0
    assert (tmp_path / "trace.png").exists()


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--means 0.9,0.2/0.8,0.7", {"means": MATRIX}),
        ("--means means.csv --players 0:50,20:", {"means": MATRIX, "n_players": PlayerSchedule([(0, 50), (20, None)])}),
        (
            "--means 'uniform:2 @5e1 means.csv' --players poisson:0.1:30:2",
            {"means": PiecewiseMeans([(0, UniformMeans(2)), (50, MATRIX)]), "n_players": PoissonArrivals(0.1, 30, 2)},
        ),
    ],
)
def test_variant_is_played_as_by_simulate(run_mmab, tmp_path, options, settings):
    (tmp_path / "means.csv").write_text("90%;20%\n80%;70%")
    (summary,) = json.loads(run_mmab(f"run -a selfish-ucb {options} --horizon 100 --runs 3 --json")[1])["results"]
    expected = mmab_env.simulate("selfish-ucb", horizon=100, runs=3, **settings)
    assert summary["final_regret"] == expected.final_regret.tolist()
    assert summary["reward_share"] == expected.reward_share.mean()


@pytest.mark.parametrize(
    "options", ["--means 0.9,0.2/0.8,0.7 --players 0:,123456:", "--means '0.9,0.2 @123456 0.1,0.5' --players 1"]
)
def test_trace_close_up_shows_the_first_change(run_mmab, tmp_path, options):
    assert run_mmab(f"trace -a selfish-ucb {options} --horizon 1e6 --rounds 10 --figure change.svg")[0] == 0
    assert "Rounds 123,455 to 123,464" in (tmp_path / "change.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run -a random --means 0.9,nan --players 2 --horizon 10", "means[1]"),
        ("run -a random --means '0.9;0.5' --players 2 --horizon 10", "--means must be a list"),
        ("run -a random --means '' --players 2 --horizon 10", "--means"),
        ("run -a random --means 0:1:1e9 --players 2 --horizon 10", "K in --means"),
        ("run -a random --means 0.9 --players 0 --horizon 10", "--players"),
        ("run -a random --means 0.9 --players 1 --horizon 1.5", "--horizon"),
        (f"run -a nobody {GAME}", "unknown agent 'nobody'"),
        (f"run -a random:x=1 {GAME}", "no parameter 'x'"),
        (f"run -a sic-mmab {GAME}", "sic-mmab-adapted"),
        (f"run -a random {GAME} --figure regret.doc", "--figure"),
        (f"trace -a random {GAME} --start 5000", "--start"),
        ("run -a random --means 0.9 --players 1 --horizon 100.000", "--horizon 100.000 is ambiguous"),
        ("run -a random --means 0,1 --players 1 --horizon 10", "--means 0,1 is ambiguous"),
        (f"run -a random {GAME} --seed 1.000", "--seed 1.000 is ambiguous"),
        (f"trace -a random {GAME} --start 0", "--start"),
        ("run -a random --means 0.9,0.5 --horizon 10", "--players is required"),
        ("run -a random --means 0.9,0.5/0.1 --horizon 10", "matrix[1] has 1 arms"),
        ("run -a random --means missing.csv --horizon 10", "missing.csv: No such file"),
        ("run -a random --means '0.9 @5 0.1 @3 0.2' --players 1 --horizon 10", "above the previous one"),
        ("run -a random --means 0.9 --players 0:1,000 --horizon 10", "--players must be"),
        ("run -a random --means 0.9 --players poisson:0,1:5:2 --horizon 10", "a number in --players"),
        ("run -a mctopm --means 0.9 --players 0:5 --horizon 10", "not defined when players arrive"),
        ("bench quick --out out -a 'runs/*.zip'", "matches no file"),
        ("agents nobody", "unknown agent"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_status_2(run_mmab, line, message):
    status, stdout, stderr = run_mmab(line)
    assert (status, stdout, len(stderr.splitlines())) == (2, "", 1)
    assert message in stderr


def test_version_matches_the_package(run_mmab):
    assert run_mmab("--version") == (0, f"mmab-env {mmab_env.__version__}\n", "")


def test_every_integer_option_rejects_thousands_separators():
    root = get_command(app)
    options = [
        option
        for command in walk_commands(root)
        for option in command.params
        if option.type_descriptor.item_type is int
    ]
    assert {"--seed", "--workers", "--run", "--bits"} < {option.opts[0] for option in options}
    context = root.make_context("mmab", ["agents"])
    for option in options:
        with pytest.raises(mmab_env.InputError, match=f"{option.opts[0]} 1.000 is ambiguous"):
            option.process_value(context, ["1.000"] if option.multiple else "1.000")


def test_home_directory_is_expanded_in_every_command(run_mmab, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert run_mmab(f"run -a random {GAME} --figure=~/regret.svg")[0] == 0
    assert run_mmab("bench quick --out=~/results --only -a random --runs 1 --workers 1 --no-cross-play")[0] == 0
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
    assert {path.name for path in (tmp_path / "home").iterdir()} == {"regret.svg", "results"}


@pytest.mark.parametrize("exception", ["EOFError", "typer.Abort"])
def test_exception_that_typer_would_hide_is_printed(run_mmab, tmp_path, exception):
    (tmp_path / "aborting_agent.py").write_text(f"import typer\nraise {exception}('truncated weights')")
    status, _, stderr = run_mmab("agents aborting_agent:Agent")
    assert status == 1
    assert ": truncated weights" in stderr
