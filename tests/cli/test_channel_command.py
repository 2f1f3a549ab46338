import json
import runpy
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mmab_env import channel
from mmab_env.channel import TWO_WAY_CODES, e0
from mmab_env.cli.main import app
from mmab_env.support.validation import InputError

MEANS = "--means 0.9,0.6,0.3"


def run_channel_command(arguments):
    result = CliRunner().invoke(app, ["channel", *arguments.split()], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_the_table_and_json_give_the_reference_values():
    assert "0.4140218265" in run_channel_command(f"{MEANS} --rate 0.1 --length 99 --weight 0.7")
    output = json.loads(run_channel_command(f"{MEANS} --rho 0.7 --p 0.5,0.3,0.2 --json"))
    assert output["e0"]["value"] == pytest.approx(0.1944231867)
    output = json.loads(
        run_channel_command(f"{MEANS} --players 3 --p 0.5,0.5,0 --receiver 1,0,0 --assumed 0.1:0.3:3 --json")
    )
    expected = e0([0.5, 0.5, 0], 1, [0.9, 0.6, 0.3], n_players=3, receiver=[1, 0, 0], assumed=[0.1, 0.2, 0.3])
    assert output["e0"]["value"] == pytest.approx(expected)


def test_two_players_get_bounds_exponents_slopes_and_mismatch():
    means, estimates = [0.9, 0.6, 0.3], [[0.9, 0.6, 0.3], [0.9, 0.4, 0.5]]
    options = "--rate 0.02 --samples 1e1 --estimate 0.9,0.6,0.3 --estimate 0.9,0.4,0.5"
    output = json.loads(run_channel_command(f"{MEANS} {options} --json"))
    expected = {
        "capacity_lower_bound": 0.41402,
        "capacity_upper_bound": 0.41480,
        "expurgated_exponent": channel.expurgated_exponent(0.02, means).value,
        "sphere_packing_exponent": channel.sphere_packing_exponent(0.02, means).value,
        "one_way_sphere_packing_exponent": channel.sphere_packing_exponent(0.02, means, one_way=True).value,
        "centralized_regret_slope": channel.centralized_regret_slope(means, 2),
        "decentralized_regret_slope": channel.decentralized_regret_slope(means, 2),
        "rate_of_player_1": channel.evaluate_mismatch(means, estimates).rates[1],
        "rate_of_plug_in_rule": channel.compare_input_rules(means, 10)["plug-in"].rate,
        "regret_lower_bound_without_feedback": channel.regret_lower_bound(16, 1e-6, means),
    }
    assert {key: output[key]["value"] for key in expected} == pytest.approx(expected, abs=5e-6)


def test_more_players_than_arms_get_joint_decoding():
    output = json.loads(run_channel_command(f"{MEANS} --players 5 --bits 2 --length 200 --json"))
    assert output["joint_decoding_rate"]["value"] > output["capacity"]["value"] > 0
    assert output["joint_decoding_bound"]["value"] == channel.joint_decoding_bound(4, 200, [0.9, 0.6, 0.3], 5)
    results = json.loads(run_channel_command(f"link {MEANS} --players 4 --bits 2 --exchanges 10 --json"))["results"]
    assert [result["code"] for result in results] == [name for name in TWO_WAY_CODES if name != "early-stop"]
    assert {len(result["errors"]) for result in results} == {4}


def test_infinite_exponent_is_null_in_json():
    output = json.loads(run_channel_command("--means 1.0,1.0 --p 0.5,0.5 --receiver 0,1 --rate 0.1 --json"))
    assert output["sphere_packing_exponent"]["value"] is None


def test_figure_path_expands_the_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    run_channel_command(f"{MEANS} --figure=~/channel.svg")
    assert "equal rates: 0.414 to 0.4148" in (tmp_path / "home" / "channel.svg").read_text()
    assert not (tmp_path / "~").exists()


def test_a_degenerate_channel_has_no_length():
    assert "shortest_length" not in json.loads(run_channel_command("--means 0,0 --json"))


def test_link_compares_all_codes_by_default():
    results = json.loads(run_channel_command(f"link {MEANS} --exchanges 1e2 --json"))["results"]
    assert [(each["code"], each["exchanges"]) for each in results] == [(name, 100) for name in TWO_WAY_CODES]
    assert "random" in run_channel_command(f"link {MEANS} --length 20 --exchanges 10")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "--means"),
        ("--means uniform:3", "--means"),
        (f"{MEANS} --p a,b", "--p"),
        (f"{MEANS} --rho 2", "rho"),
        (f"--bits 4 link {MEANS}", "put --bits after link"),
        (f"--estimate 0.5 link {MEANS}", "put --estimate after link"),
        (f"{MEANS} --assumed 0,9", "--assumed 0,9 is ambiguous"),
        (f"{MEANS} --estimate 0.1:0.3:3", "twice"),
        (f"{MEANS} --samples 100 --players 3", "--samples requires --players 2"),
        (f"{MEANS} --figure plot.txt", "--figure"),
        ("--means 0.5 --figure plot.png", "two arms"),
        (f"link {MEANS} --error 2", "error must be"),
        (f"link {MEANS} --code random --bits 50", "memory"),
    ],
)
def test_invalid_input_raises(arguments, cause):
    with pytest.raises(InputError, match=cause):
        run_channel_command(arguments)


def test_the_open_questions_example_answers_them(tmp_path, monkeypatch, capsys):
    figure = tmp_path / "answers.png"
    monkeypatch.setattr(sys, "argv", ["open_questions.py", "--instances", "50", "--figure", str(figure)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "open_questions.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "the two best arms on 50 of 50 instances" in printed
    assert "second difference +" in printed
    assert figure.stat().st_size > 10_000
