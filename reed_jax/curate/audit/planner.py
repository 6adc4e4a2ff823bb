"""Chooses how an audit spends its labels. A poor choice accepts fewer triples, and voids nothing.

A plan is a level, and a price for a label. The price sets each triple's rate, and the order of the
walk. The planner tries a grid of both, as if all the labels that are left went into one block, and
keeps the plan whose forecast is best. A round then carries out only the start of that plan.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from reed_jax.curate.audit.walk import Block, cost, least_rate

# A bet is least_rate / rate. A high one needs few labels, and pays dearly for a false triple.
_BETS = np.linspace(1e-3, 0.85, 200)
_BET_VALUES = _BETS / (1 - _BETS) + np.log1p(-_BETS)
_PRICES = np.geomspace(3, 0.01, 18)  # in units of the share that may be false
_LEVEL_STEP, _HIGHEST_LEVEL = 1.25, 1.5
_GROUP_GROWTH = 1.04
_LUCK = special.ndtri((np.arange(11) + 0.5) / 11)  # equally likely outcomes, in deviations
_LOWER_PRECISIONS = (0.99, 0.98, 0.97, 0.95, 0.93, 0.9, 0.85, 0.8, 0.75, 0.7, 0.6, 0.5)
_HOPE = 1.0  # deviations of luck
_SPARE = 0.98  # of a plan's forecast: if a sheet less still gives this much, the sheet is spare
_LEAST_TO_TRAIN = 150  # fewer labels hardly move a ranking
_NO_RISK = 1e-12
_LEAST_CHANCE = 0.3
_PILOT_REACH = 0.25  # of the pool: the depth in the ranking at which the pilot's rate halves


class Position(NamedTuple):
    """Where an audit stands. The arrays have an entry for each undrawn triple."""

    rows: np.ndarray
    risks: np.ndarray  # the estimated chance that each is false
    levels: np.ndarray
    allowance: float  # see `walk.allowances`
    doubt: float  # the relative error to expect in a sum of risks


class Plan(NamedTuple):
    level: float
    price: float
    precision: float
    outcomes: np.ndarray  # equally likely numbers of accepted triples
    reach: int  # how far the walk could go and, with some luck, still pass

    @property
    def chance(self) -> float:
        """That anything is accepted."""
        return float(np.mean(self.outcomes > 0))


class _Terms(NamedTuple):
    rates: np.ndarray
    charges: np.ndarray  # what a triple adds to the allowance if it is drawn and false
    order: np.ndarray  # the cheapest first, along the last axis


def _terms(risks: np.ndarray, levels: np.ndarray, level: float, price: np.ndarray) -> _Terms:
    """The rates that minimise rate * (risk * charge + price), the expected outlay on a triple.

    The derivative is zero where the bet b has b / (1 - b) + ln(1 - b) = price / risk - level. A
    triple whose risk is too high for that is labelled outright.
    """
    stakes = np.maximum(level - levels, 0)
    value = price / risks - np.maximum(level, levels)
    rates = np.minimum(least_rate(stakes) / np.interp(value, _BET_VALUES, _BETS), 1)
    rates = np.where(value > 0, rates, 1)
    charges = cost(stakes, np.where(rates > 0, rates, 1)) - levels
    outlays = rates * (risks * charges + price)
    # A triple that is labelled outright joins no accepted set, so it waits unless it refunds.
    outlays = np.where((rates == 1) & (outlays > 0), price + risks, outlays)
    return _Terms(rates, charges, np.argsort(outlays, axis=-1, kind="stable"))


def _groups(position: Position, labels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The count, mean risk and level of runs of like triples, so that a large pool plans fast."""
    order = np.lexsort((position.risks, position.levels))
    risks, levels = position.risks[order], position.levels[order]
    depths = np.arange(len(order)) - np.searchsorted(levels, levels)
    bins = np.floor(np.log1p(depths / labels) / math.log(_GROUP_GROWTH))
    starts = np.flatnonzero((depths == 0) | (np.diff(bins, prepend=-1) != 0))
    counts = np.diff(starts, append=len(order))
    return counts, np.add.reduceat(risks, starts) / counts, levels[starts]


def _levels_to_try(position: Position, precision: float) -> np.ndarray:
    """From the lowest level at which even a faultless pool could pass."""
    lowest = max(position.allowance, 1) / ((1 - precision) * len(position.rows))
    count = math.ceil(math.log(_HIGHEST_LEVEL / lowest, _LEVEL_STEP))
    fresh = _HIGHEST_LEVEL / _LEVEL_STEP ** np.arange(max(count, 1))
    return np.union1d(fresh, position.levels[position.levels > 0])


def best_plan(position: Position, labels: int, precision: float, only: float | None = None) -> Plan:
    """The plan for `labels` more labels. It maximises the mean root of the number accepted.

    The root prefers a sure 900 to a gamble on 1,200 or nothing. `only` fixes the level.
    """
    counts, risks, levels = _groups(position, labels)
    plans = []
    for level in _levels_to_try(position, precision) if only is None else [only]:
        # A drawn triple also leaves the set, and takes its share of the allowance with it.
        prices = (1 - precision) * (level + _PRICES[:, None])
        rates, charges, order = _terms(risks, levels, level, prices)
        drawn = counts * rates
        parts = np.stack([drawn, counts - drawn, *(drawn * risks * charges**k for k in (1, 2))])
        spent, kept, charged, noise = np.take_along_axis(parts, order[None], -1).cumsum(-1)
        slack = (1 - precision) * level * kept - position.allowance - charged
        spread = np.sqrt(noise + (position.doubt * charged) ** 2)
        passes = (spent <= labels) & (slack >= _LUCK[:, None, None] * spread)
        outcomes = np.max(passes * kept, axis=-1)
        best = np.argmax(np.sqrt(outcomes).sum(axis=0))
        last = np.argmax((slack[best] >= -_HOPE * spread[best]) * kept[best])
        reach = round(spent[best, last] + kept[best, last])
        plans.append(
            Plan(float(level), float(prices[best, 0]), precision, outcomes[:, best], reach)
        )
    return max(plans, key=lambda plan: np.sqrt(plan.outcomes).sum())


def reachable_plan(position: Position, labels: int, precision: float) -> Plan | None:
    """The plan for `precision`; or, if that is unlikely to pass, for the highest that is not."""
    for aim in (precision, *(lower for lower in _LOWER_PRECISIONS if lower < precision)):
        plan = best_plan(position, labels, aim)
        if plan.chance >= _LEAST_CHANCE:
            return plan
    return None


def _block(level: float, rows: np.ndarray, rates: np.ndarray, size: int) -> Block:
    """Cut where the sheet is all but sure to be full, and with rates that are short to write."""
    end = np.searchsorted(np.cumsum(rates), size + 5 * math.sqrt(size)) + 1
    rows, rates = rows[:end], rates[:end]
    scale = 10.0 ** (2 - np.floor(np.log10(rates)))
    return Block(level, rows, np.minimum(np.ceil(rates * scale) / scale, 1), size)


def planned_block(position: Position, plan: Plan, size: int) -> Block:
    """The start of `plan`. Triples that it leaves as they are do not appear."""
    rates, _, order = _terms(position.risks, position.levels, plan.level, np.array(plan.price))
    # A walk beyond its reach would run up costs that burden every later round. Drawing is free.
    beyond = order[plan.reach :]
    rates[beyond[rates[beyond] > 0]] = 1
    order = order[rates[order] > 0]
    if not order.size:
        return outright_block(position, size)
    return _block(plan.level, position.rows[order], rates[order], size)


def training_block(position: Position, plan: Plan, labels: int, size: int) -> Block | None:
    """A sheet that only trains, if `plan` would do nearly as well without `size` of its `labels`.

    Then the ranking holds the audit back. It learns most just beyond the plan's reach, where labels
    also take no good triple from the certified set.
    """
    unstaked = np.flatnonzero(position.levels == 0)
    start = max(plan.reach - (len(position.rows) - len(unstaked)), 0)
    band = unstaked[np.argsort(position.risks[unstaked], kind="stable")][start : start + plan.reach]
    if not _LEAST_TO_TRAIN <= size < labels or size > len(band):
        return None
    without = best_plan(position, labels - size, plan.precision)
    if without.outcomes.mean() < _SPARE * plan.outcomes.mean():
        return None
    chosen = band[np.arange(size) * len(band) // size]
    return Block(0.0, position.rows[chosen], np.ones(size), size)


def next_block(
    position: Position, labels: int, size: int, precision: float, certified: np.ndarray
) -> Block:
    """A block for `size` of the `labels` that are left. The rows `certified` already pass."""
    plan = (best_plan if certified.size else reachable_plan)(position, labels, precision)
    if plan is None:
        return outright_block(position, size)
    if plan.outcomes.mean() < certified.size:
        # No plan is worth the risk of drawing from the certified triples, so the walk only goes on.
        is_certified = np.isin(position.rows, certified)
        position = position._replace(risks=np.where(is_certified, _NO_RISK, position.risks))
        plan = best_plan(position, labels, precision, position.levels[is_certified].min())
    return training_block(position, plan, labels, size) or planned_block(position, plan, size)


def outright_block(position: Position, size: int) -> Block:
    """Where no more can be certified, labels do most good on the likeliest unwalked triples."""
    order = np.lexsort((position.risks, position.levels))[:size]
    return Block(0.0, position.rows[order], np.ones(len(order)), size)


def pilot_block(
    rows: np.ndarray, log_odds: np.ndarray, size: int, rng: np.random.Generator
) -> Block:
    """Labels that only train: spread over the ranking, and more densely at its top.

    Equal scores get equal rates, so a pool that nothing ranks yet is sampled uniformly.
    """
    depths = np.searchsorted(np.sort(-log_odds), -log_odds) / len(rows)
    weights = 1 / (1 + (depths / _PILOT_REACH) ** 2)
    chosen = np.argsort(rng.exponential(size=len(rows)) / weights)[:size]
    return Block(0.0, rows[chosen], np.ones(len(chosen)), size)
