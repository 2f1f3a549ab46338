from dataclasses import replace

import numpy as np
import pytest

from mmab_env import InputError, simulate
from mmab_env.bench import run_suite
from mmab_env.simulation import result as result_module

GAME = {"means": [0.9, 0.6, 0.5, 0.2], "n_players": 2, "horizon": 50}


@pytest.fixture
def result():
    return simulate("random", runs=range(2, 5), seed=7, **GAME)


def test_table_has_the_columns_of_the_benchmark(tmp_path):
    expected = run_suite({**GAME, "agents": ["random"], "runs": 3, "seed": 7}, tmp_path).table()
    table = simulate("random", runs=3, seed=7, **GAME).table()
    shared_names = [
        name for name in expected if name not in ("game", "partner", "training_seed", "partner_training_seed")
    ]
    assert [name for name in table if name in expected] == shared_names
    for name in shared_names:
        np.testing.assert_array_equal(table[name], expected[name], err_msg=name, strict=True)


def test_causes_sum_to_the_final_regret(result):
    table = result.table()
    assert (table["regret_collisions"] == result.regret_by_cause["collisions"]).all()
    assert table["regret_collisions"] + table["regret_suboptimal_arms"] == pytest.approx(result.final_regret)


def test_curves_add_a_row_for_each_checkpoint(result):
    table = result.table(curves=True)
    assert {column.shape for column in table.values()} == {(result.curves.size,)}
    rows = table["run"] == 3
    assert table["round"][rows].tolist() == result.checkpoints.tolist()
    assert table["cumulative_regret"][rows].tolist() == result.curves[1].tolist()
    assert table["cumulative_collisions"][rows].tolist() == result.collision_curves[1].tolist()
    for name, column in result.table().items():
        assert table[name][table["round"] == 50].tolist() == column.tolist()


def test_values_that_were_not_stored_are_nan(result):
    table = replace(result, regret_by_cause=None, collision_curves=None).table(curves=True)
    assert list(table) == list(result.table(curves=True))
    for name in ("regret_collisions", "regret_suboptimal_arms", "cumulative_collisions"):
        assert np.isnan(table[name]).all()


def test_editing_the_table_leaves_the_result_unchanged(result):
    result.table()["final_regret"][:] = 0
    assert result.final_regret.all()


def test_invalid_or_oversized_curves_raise(result, monkeypatch):
    with pytest.raises(InputError, match="curves must be True or False"):
        result.table(curves="no")
    monkeypatch.setattr(result_module, "MAX_TABLE_ROWS_WITH_CURVES", 10)
    with pytest.raises(InputError, match="runs times checkpoints"):
        result.table(curves=True)
