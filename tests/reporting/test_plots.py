import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import mmab_env
from mmab_env.reporting import compute_mean_interval, plot_collisions, plot_regret, plot_trace

GAME = {"means": [0.9, 0.8, 0.5], "n_players": 2, "horizon": 200}


@pytest.fixture
def ax():
    return Figure().add_subplot()


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_regret_plot_shows_the_mean_and_its_interval(ax):
    result = mmab_env.simulate("random", runs=5, **GAME)
    assert plot_regret(result, ax) is ax
    mean, margin = compute_mean_interval(result.final_regret)
    np.testing.assert_allclose(ax.lines[0].get_xydata().T, [result.checkpoints, result.curves.mean(axis=0)])
    band = ax.collections[0].get_paths()[0].vertices
    assert np.unique(band[band[:, 0] == 200, 1]) == pytest.approx([mean - margin, mean + margin])


def test_collision_plot_ends_at_the_collision_count(ax):
    result = mmab_env.simulate("random", runs=5, **GAME)
    assert plot_collisions(result, ax).lines[0].get_ydata()[-1] == result.collisions.mean() > 0
    with pytest.raises(mmab_env.InputError, match="format version 1"):
        plot_collisions(dataclasses.replace(result, collision_curves=None))


def test_repeated_calls_extend_the_legend_and_limits(ax):
    worst = mmab_env.simulate("random", runs=2, **GAME)
    plot_regret([mmab_env.simulate("oracle", runs=2, **GAME)], ax)
    plot_regret({r"_$\bad$": worst}, ax)
    ax.figure.draw_without_rendering()
    assert get_legend_labels(ax) == [r"_$\bad$", "oracle (oracle)"]
    assert ax.lines[0].get_color() != ax.lines[1].get_color()
    assert ax.get_ylim()[1] > worst.final_regret.mean()


def test_trace_plot_shows_every_pull_and_collision(ax):
    trace = mmab_env.trace("random", rounds=range(20, 60), **GAME)
    assert plot_trace(trace, ax) is ax
    row_arms = [int(label.get_text().split()[0]) for label in ax.get_yticklabels()[1:]]
    assert trace.means[row_arms].tolist() == GAME["means"]
    drawn_arms = [
        [row_arms[round(y)] for (start, y), (stop, _) in lines.get_segments() for _ in range(round(stop - start))]
        for lines in ax.collections
        if isinstance(lines, LineCollection)
    ]
    assert drawn_arms == trace.arms.T.tolist()
    assert set(ax.lines[0].get_xdata()) == set(trace.rounds[trace.collided.any(axis=1)]) != set()
    assert ax.get_xlim() == (19.5, 59.5)
    assert get_legend_labels(ax)[:3] == ["player 0", "player 1", "collision"]


def test_trace_plot_shows_presence_and_change_points(ax):
    means = mmab_env.PiecewiseMeans([(0, [0.1, 0.9]), (12, [0.8, 0.2])])
    schedule = mmab_env.PlayerSchedule([(2, 10), (15, None)])
    plot_trace(mmab_env.trace("random", means=means, n_players=schedule, horizon=20, shuffle_arms=False), ax)
    assert [label.get_text() for label in ax.get_yticklabels()] == ["phase", "0 (0.1, 0.8)", "1 (0.9, 0.2)", "present"]
    *players, change_points = (np.array(lines.get_segments()) for lines in ax.findobj(LineCollection))
    # Each player has its arms and then its presence. Round n is drawn from n - 0.5 to n + 0.5.
    assert [(lines[..., 0].min(), lines[..., 0].max()) for lines in players] == [(2.5, 10.5), (15.5, 20.5)] * 2
    assert change_points[..., 0].tolist() == [[12.5, 12.5]]
    assert "change point" in get_legend_labels(ax)


def test_default_axes_belong_to_a_new_pyplot_figure():
    pyplot.switch_backend("agg")
    figures = [plot_regret(mmab_env.simulate("random", **GAME)).figure]
    figures.append(plot_trace(mmab_env.trace("random", **GAME)).figure)
    assert [figure.number for figure in figures] == pyplot.get_fignums()[-2:]
    pyplot.close("all")


@pytest.mark.parametrize(("plot", "name"), [(plot_regret, "results"), (plot_trace, "trace")])
@pytest.mark.parametrize("value", [[], {}, "random", [1.0]])
def test_invalid_data_names_the_parameter(plot, name, value):
    with pytest.raises(mmab_env.InputError, match=f"{name} must be"):
        plot(value)


def test_statistics_do_not_import_matplotlib():
    code = "from mmab_env.reporting import compute_mean_interval; import sys; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
