"""The rows of `mmab channel`."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mmab_env import channel


class Query(NamedTuple):
    """The parsed options. None means that an option was not given."""

    means: list[float]
    n_players: int
    assumed: list[float] | None
    p: list[float] | None
    receiver: list[float] | None
    estimates: list[list[float]] | None
    n_samples: int | None
    rho: float
    weight: float | None
    rate: float | None
    bits: int
    error: float
    length: int | None


class Quantity:
    """One value, with its JSON key, its label in the table, and optionally an input `p` and other numbers."""

    def __init__(self, key: str, label: str, value: float, p: Any = None, **details: float) -> None:
        self.key, self.label, self.value, self.details = key, label, value, details
        self.p = [] if p is None else np.asarray(p).tolist()

    def to_json(self) -> dict[str, Any]:
        # JSON has no infinity.
        numbers = {"value": self.value, **self.details}
        entry: dict[str, Any] = {name: None if number == math.inf else number for name, number in numbers.items()}
        return entry | {"p": self.p} if self.p else entry

    def to_row(self) -> list[str]:
        items = [f"p[{arm}]={probability:.6g}" for arm, probability in enumerate(self.p) if probability]
        items += [f"{name}={number:.3g}" for name, number in self.details.items()]
        return [self.label, f"{self.value:.10g}", ", ".join(items)]


def compute_quantities(query: Query) -> Iterator[Quantity]:
    common: dict[str, Any] = {"means": query.means, "n_players": query.n_players, "assumed": query.assumed}
    inputs: dict[str, Any] = {"p": query.p, "receiver": query.receiver}
    rates = {quantity.key: quantity for quantity in _compute_rates(query, common, inputs)}
    yield from rates.values()
    yield from _compute_exponents(query, common, inputs)
    if rates["mutual_information" if query.p else "capacity"].value > 0:
        length = channel.shortest_length(1 << query.bits, query.error, **common, **inputs)
        yield Quantity("shortest_length", "rounds for --bits at --error", length)
        yield from _compute_message_regret(query)
    for key, label, compute_slope in [
        ("centralized_regret_slope", "regret / ln T, lower bound", channel.centralized_regret_slope),
        ("decentralized_regret_slope", "the same if J is unknown", channel.decentralized_regret_slope),
    ]:
        yield Quantity(key, label, compute_slope(query.means, query.n_players))
    yield from _compute_mismatch(query)


def _compute_rates(query: Query, common: dict[str, Any], inputs: dict[str, Any]) -> Iterator[Quantity]:
    yield Quantity("capacity", "achievable rate, common input", **channel.capacity(**common)._asdict())
    if query.n_players == 2:
        lower, upper = channel.capacity_bounds(query.means)
        yield Quantity("capacity_lower_bound", "two-way capacity, lower bound", lower)
        yield Quantity("capacity_upper_bound", "two-way capacity, upper bound", upper)
    elif not query.receiver:
        joint = channel.joint_decoding_rate(**common, p=query.p)
        yield Quantity("joint_decoding_rate", "achievable rate, joint decoding", joint.value, joint.p)
    yield Quantity("one_way_capacity", "one-way capacity", **channel.capacity(**common, one_way=True)._asdict())
    if query.p:
        information = channel.mutual_information(**common, **inputs)
        yield Quantity("mutual_information", "mutual information", information, query.p)


def _compute_exponents(query: Query, common: dict[str, Any], inputs: dict[str, Any]) -> Iterator[Quantity]:
    if query.p:
        yield Quantity("e0", "E0 at --rho", channel.e0(rho=query.rho, **common, **inputs), query.p)
    else:
        yield Quantity("e0", "E0 at --rho", **channel.optimal_input(rho=query.rho, **common)._asdict())
    if query.weight is not None:
        pair = channel.optimal_pair(query.means, query.rho, weight=query.weight)
        for i in (0, 1):
            yield Quantity(f"e0_of_player_{i}", f"E0 at player {i}, unequal inputs", pair.values[i], pair.p[i])
    if query.rate is not None:
        exponent = channel.random_coding_exponent(query.rate, **common, **inputs)
        yield Quantity("random_coding_exponent", "random-coding exponent at --rate", **exponent._asdict())
        if query.n_players == 2 and not query.assumed:
            for key, label, compute_exponent in [
                ("expurgated_exponent", "expurgated exponent", partial(channel.expurgated_exponent, **inputs)),
                (
                    "sphere_packing_exponent",
                    "sphere-packing exponent",
                    partial(channel.sphere_packing_exponent, **inputs),
                ),
                (
                    "one_way_sphere_packing_exponent",
                    "the same for any block code",
                    partial(channel.sphere_packing_exponent, one_way=True),
                ),
            ]:
                yield Quantity(key, label, **compute_exponent(query.rate, query.means)._asdict())
    if query.length is not None:
        bound = channel.gallager_bound(1 << query.bits, query.length, **common, **inputs)
        yield Quantity("gallager_bound", "error bound for --bits in --length", bound)
        if query.n_players > 2 and not query.receiver:
            bound = channel.joint_decoding_bound(1 << query.bits, query.length, **common, p=query.p)
            yield Quantity("joint_decoding_bound", "the same for all messages, joint decoding", bound)


def _compute_message_regret(query: Query) -> Iterator[Quantity]:
    per_bit = channel.least_regret_per_bit(query.means, n_players=query.n_players)
    yield Quantity("least_regret_per_bit", "regret per bit, lower bound", per_bit)
    bound = partial(channel.regret_lower_bound, query.bits, query.error, query.means, n_players=query.n_players)
    yield Quantity("regret_lower_bound", "regret of --bits at --error, lower bound", bound())
    yield Quantity("regret_lower_bound_without_feedback", "the same without feedback", bound(feedback=False))
    block_bound = bound(feedback=False, fixed_length=True)
    yield Quantity("regret_lower_bound_fixed_length", "the same without feedback, at a fixed length", block_bound)


def _compute_mismatch(query: Query) -> Iterator[Quantity]:
    if query.estimates:
        result = channel.evaluate_mismatch(query.means, query.estimates, rate=query.rate or 0.0)
        for i in (0, 1):
            label = f"rate at player {i}, private estimates"
            yield Quantity(f"rate_of_player_{i}", label, result.rates[i], result.p[i], exponent=result.exponents[i])
    if query.n_samples:
        for name, rule in channel.compare_input_rules(query.means, query.n_samples).items():
            details = rule._asdict()
            key = f"rate_of_{name.replace('-', '_')}_rule"
            yield Quantity(key, f"mean rate at --samples, {name} rule", details.pop("rate"), **details)
