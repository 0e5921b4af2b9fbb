"""Sampling hyperparameters."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler

from sed.errors import SedError
from sed.networks.config import Sampling
from sed.training.settings import AnyRecipe

Distributions = Mapping[str, BaseDistribution]


def build_distributions(recipe: AnyRecipe, fixed: Collection[str] = ()) -> Distributions:
    """Return the recipe's space without the `fixed` settings. Raises `SedError` if a bound makes an invalid recipe."""
    space: dict[str, BaseDistribution] = {}
    for name, values in recipe.space.items():
        if values is None or name in fixed:
            continue
        for value in values:
            recipe.parse({**dict(recipe), name: value}, source="space")
        sampling = recipe.get_sampling(name)
        if sampling is Sampling.CHOICE:
            space[name] = CategoricalDistribution(values)
            continue
        if sampling is Sampling.LOG and values[0] <= 0:
            raise SedError(f"space: {name} is sampled on a log scale, so it must start above 0")
        distribution = IntDistribution if isinstance(values[0], int) else FloatDistribution
        space[name] = distribution(values[0], values[1], log=sampling is Sampling.LOG)
    return space


def sample_parameters(space: Distributions, seed: int, number: int) -> dict[str, Any]:
    """Return the parameters of trial `number`. Each value depends only on `seed`, `number` and its name."""
    values: dict[str, Any] = {}
    for name, distribution in space.items():
        value_seed = np.random.SeedSequence([seed, number, *name.encode()]).generate_state(1)[0]
        values |= optuna.create_study(sampler=RandomSampler(int(value_seed))).ask({name: distribution}).params
    return values
