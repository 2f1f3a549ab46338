import numpy as np
import pytest

from mmab_env import channel
from mmab_env.reporting.channel_plot import make_channel_figure


@pytest.mark.parametrize("means", [[1, 1, 0.3], [0, 0]], ids=str)
def test_panels_show_the_computed_values(means, tmp_path):
    figure = make_channel_figure(means, 9, "title")
    figure.savefig(tmp_path / "channel.png")
    lines = {line.get_label(): line.get_xydata() for axes in figure.axes for line in axes.lines}
    assert np.array_equal(lines["outer bound"], channel.capacity_region(means).outer)
    rate, exponent = lines["expurgated (achievable)"][3]
    assert exponent == channel.expurgated_exponent(rate, means).value
    assert lines["joint decoding"][-1].tolist() == [9, channel.joint_decoding_rate(means, 9).value]
    losses = {container.get_label(): container.lines[0].get_ydata() for container in figure.axes[3].containers}
    assert losses["robust"][0] == channel.compare_input_rules(means, 10)["robust"].loss
