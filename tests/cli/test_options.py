from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmab_env import InputError
from mmab_env.cli.options import parse_agent_entry, parse_integer, parse_means, parse_team, validate_figure_path


@given(st.integers(1, 10**20))
def test_integers_are_parsed_exactly(value):
    for text in (f"{value}", f"{value:_}", f"{value}.0", f"{value}0e-1"):
        assert parse_integer("--runs", text) == value
    assert parse_integer("--runs", f"{value}.500e3") == 1000 * value + 500


@given(st.integers(1, 10**9), st.sampled_from(".,' \xa0\u202f"))
def test_thousands_separators_are_rejected(thousands, separator):
    with pytest.raises(InputError, match=r"--horizon .* is ambiguous"):
        parse_integer("--horizon", f"{1000 * thousands:,}".replace(",", separator))


@pytest.mark.parametrize("text", ["", "0", "-1", "1.5", "1,5", "1,5e3", "inf", "nan", "1e999999999", "1k", "1.000,00"])
def test_invalid_integer_names_the_option(text):
    with pytest.raises(InputError, match="--runs"):
        parse_integer("--runs", text)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=5))
def test_printed_means_are_parsed_back(means):
    assert parse_means(str(means)) == parse_means(",".join(map(str, means))) == means


@pytest.mark.parametrize(
    ("text", "expected"), [("1,0", [1, 0]), ("0, 1", [0, 1]), ("0.5,0,1", [0.5, 0, 1]), ("1:0:3", [1, 0.5, 0])]
)
def test_unambiguous_means_are_accepted(text, expected):
    assert parse_means(text) == expected


@pytest.mark.parametrize(
    "text",
    ["0,1", "0,9,0,8", "0,1, 0,1", "0,9;0,8", "0.5,0,01", "1,000", "0_1", "0,9:0,1:5", "1:0:1.000", "uniform:1,0"],
)
def test_decimal_commas_in_means_are_rejected(text):
    with pytest.raises(InputError, match="--means"):
        parse_means(text)


@pytest.mark.parametrize("parameters", ["n=100.000", "n=1.000.000,c=1", "c=0,5", "c=1,n=10,000", "c=0,5,n=1"])
def test_ambiguous_agent_parameters_are_rejected(parameters):
    with pytest.raises(InputError, match="ambiguous"):
        parse_team(f"random + agent:{parameters}")


@pytest.mark.parametrize("text", ["agent:c=1.414,n=1000", "agent:arms=[0,1],c=0.000", "runs/lr=1.000/model.zip"])
def test_unambiguous_agents_are_unchanged(text):
    assert parse_team(text) == text


def test_population_is_parsed_within_a_mixed_team():
    focal, weighted, uniform = parse_team("mine + 3 a:c=1 | 1 b.zip + a | b")
    assert (focal, weighted.agents, weighted.probabilities) == ("mine", ("a:c=1", "b.zip"), (0.75, 0.25))
    assert uniform.probabilities == (0.5, 0.5)


@pytest.mark.parametrize("text", ["3 a | b", "0,5 a | 0,5 b", "1.000 a | 1 b", "-1 a | 2 b"])
def test_invalid_weights_are_rejected(text):
    with pytest.raises(InputError, match="weight"):
        parse_team(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("runs/*.zip as my method", {"agent": "runs/*.zip", "label": "my method"}),
        ("a.zip; b.zip as ppo", {"training_seeds": ["a.zip", "b.zip"], "label": "ppo"}),
        ("same as before.zip", {"agent": "same as before.zip"}),
    ],
)
def test_label_and_training_seeds_are_parsed(text, expected):
    assert parse_agent_entry(text) == expected


def test_home_directory_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert parse_team("random + ~/a.zip:normalize=~/a.pkl") == [
        "random",
        f"{tmp_path}/a.zip:normalize={tmp_path}/a.pkl",
    ]
    assert validate_figure_path("--figure", Path("~/plots/a.png")) == tmp_path / "plots" / "a.png"
    assert (tmp_path / "plots").is_dir()
