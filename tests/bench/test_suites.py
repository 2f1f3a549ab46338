import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmab_env import InputError, UniformMeans, agent_names
from mmab_env.agents.agent_spec import AgentSpec
from mmab_env.bench import run_suite
from mmab_env.bench.games import GameSettings
from mmab_env.bench.manifest import GameRecord
from mmab_env.bench.suite import list_suite_names, load_suite
from tests.bench.agents import GAME

SUITE_TEXT = """runs = 3
horizon = 1e3

[[games]]
means = { first = 0.9, last = 0.1 }
n_arms = [3, 5]
n_players = [1, 2]

[[games]]
name = "drawn"
means = { low = 0.1, high = 1 }
n_arms = 4
n_players = { low = 2, high = 3 }
horizon = [100, 2e4]

[[agents]]
agent = "selfish-ucb"
c = [0, 3]
scale = 0.5

[[agents]]
agent = "selfish-ucb"
label = "Müller's"
scale = [1, 4]
"""


def list_sizes_and_means(name):
    games = [game.settings for game in load_suite(name).games]
    return [(game.n_players, game.n_arms, game.horizon) for game in games], [game.means for game in games]


def test_built_in_suites_shuffle_arms_and_take_every_installed_agent():
    static_names = ["ad-hoc", "hard", "huang", "quick", "scaling", "short", "standard"]
    assert list_suite_names() == sorted([*static_names, "dynamic", "heterogeneous", "nonstationary"])
    for suite in map(load_suite, list_suite_names()):
        assert suite.name == "ad-hoc" or [entry.label for entry in suite.agents] == agent_names()
        assert all(game.settings.shuffle_arms for game in suite.games)


def test_built_in_games():
    shapes, means = list_sizes_and_means("standard")
    assert shapes == [(2, 5, 5e5)] * 3 + [(5, 10, 2e6)] * 3 + [(10, 15, 2e6)] * 3
    assert [(row[0], row[-1]) for row in means] == [(0.99, 0.01), (0.9, 0.8), (0.2, 0.1)] * 3
    shapes, means = list_sizes_and_means("short")
    assert set(shapes) == {(j, k, t) for j in (2, 3, 5) for k in (5, 10) for t in (200, 1e3, 1e4) if j < k}
    assert set(means) == {UniformMeans(5), UniformMeans(10)}
    shapes, means = list_sizes_and_means("hard")
    assert shapes == [(j, k, 1e6) for j, k in [(5, 10), (3, 6), (6, 6), (8, 5), (3, 8), (6, 9), (3, 5), (4, 10)]]
    assert means[-1] == pytest.approx([0.9, *np.linspace(0.05, 0.01, 9)])
    assert np.max(list_sizes_and_means("scaling")[0], axis=0).tolist() == [64, 256, 1e8]


@pytest.mark.parametrize("content", [SUITE_TEXT.encode(), SUITE_TEXT.replace("\n", "\r\n").encode("utf-8-sig")])
def test_grids_expand_to_games_and_agents(tmp_path, content):
    (tmp_path / "mine.toml").write_bytes(content)
    suite = load_suite(tmp_path / "mine.toml", ["random"], seed=4)
    assert (suite.name, suite.runs, suite.seed) == ("mine", 3, 4)
    assert [game.name for game in suite.games] == [
        *(f"J={j} K={k} T=1e3 0.9..0.1" for k in (3, 5) for j in (1, 2)),
        "drawn T=100",
        "drawn T=2e4",
    ]
    assert suite.games[-1].settings.n_players == range(2, 4)
    assert {entry.label: AgentSpec(entry.team).parameters for entry in suite.agents} == {
        "selfish-ucb:c=0,scale=0.5": {"c": 0, "scale": 0.5},
        "selfish-ucb:c=3,scale=0.5": {"c": 3, "scale": 0.5},
        "Müller's scale=1": {"scale": 1},
        "Müller's scale=4": {"scale": 4},
        "random": {},
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("runs", "rnus", "unknown key 'rnus' .did you mean 'runs'"),
        ("n_arms = 4", "arms = 4", r"in \[\[games\]\] number 2: unknown key 'arms'"),
        ("first", "from", "unknown key 'from'"),
        ("scale = 0.5", "scael = 0.5", "no parameter 'scael'"),
        ('name = "drawn"', "seed = 1", "'seed' is inside .* move it to the top"),
        ("horizon = 1e3", "horizon = 10.5", "number 1: horizon must be an integer"),
        ("horizon = 1e3", "horizon = 1,000", "not valid TOML.*line 2"),
        ("horizon = 1e3", "", "horizon is required"),
        ("[3, 5]", "[3, 3]", "2 games are named"),
        ("[3, 5]", "[]", "n_arms is empty"),
        ("runs = 3", "runs = true", "runs must be an integer"),
        ("runs = 3", "cross_play = 3", "cross_play must be true, false or a list"),
        ("runs = 3", 'allow_idle = "no"', "allow_idle must be True or False, not 'no'"),
        ("last = 0.1", "last = 7", "last must be .* from 0 to 1, not 7"),
        ("low = 2, high = 3", "low = 3, high = 2", "high in n_players must be .* at least 3"),
        ("low = 2, high = 3", "first = 2", "n_players must be one with the keys { low, high } or"),
        ("n_arms = 4", "", "n_arms is required"),
        ("runs = 3", "runs = 1e9", "runs must be"),
        ("runs = 3", 'reference = "nobody"', "'nobody', which is not among"),
        ("runs = 3", 'cross_play = ["nobody"]', "'nobody', which is not among"),
        ('"selfish-ucb"\nc', '"selfish-ubc"\nc', "did you mean 'selfish-ucb'"),
        ("[1, 2]", str(list(range(1, 6000))), "size of the grid"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_suite_raises_before_writing_output(tmp_path, old, new, message):
    (tmp_path / "mine.toml").write_text(SUITE_TEXT.replace(old, new, 1), encoding="utf-8")
    with pytest.raises(InputError, match=message):
        run_suite(tmp_path / "mine.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_two_agents_cannot_share_a_label():
    with pytest.raises(InputError, match="two different agents have the label 'random'"):
        load_suite(GAME, [{"agent": "oracle", "label": "random"}])


@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=9) | st.builds(UniformMeans, st.integers(1, 9)),
    st.integers(1, 9) | st.builds(range, st.integers(1, 3), st.integers(4, 9)),
    st.integers(1, 10**12),
    st.booleans(),
)
def test_game_round_trips_through_json(means, n_players, horizon, allow_idle):
    table = {"means": means, "n_players": n_players, "horizon": horizon, "allow_idle": allow_idle}
    (game,) = load_suite(table | {"agents": "random"}).games
    assert GameRecord.model_validate_json(GameRecord.from_game(game).model_dump_json()).build_game() == game


def test_suites_accept_every_setting():
    assert GameSettings.model_fields.keys() == {"n_arms", *load_suite(GAME).games[0].settings.keywords()}
