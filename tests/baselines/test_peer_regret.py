"""Regret agrees with three public simulators. The reference values and their sources are in benchmarks/validation."""

import pytest

from benchmarks.validation.peers import CASES, Estimate, is_within_tolerance, measure_case


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.agent}-K{len(case.means)}")
def test_regret_matches_peer(case):
    estimate = measure_case(
        case, runs=4 if case.horizon >= 10**6 else 30 if case.horizon >= 10**5 else 100, parameters=case.parameters
    )
    assert is_within_tolerance(estimate, Estimate(case.mean, case.standard_error)), estimate


def test_other_constants_do_not_match_peer():
    case = CASES[0]
    assert not is_within_tolerance(
        measure_case(case, runs=100, parameters="c=1"), Estimate(case.mean, case.standard_error)
    )
