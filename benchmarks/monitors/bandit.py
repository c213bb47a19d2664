"""The exploding bandit of Bengio et al. (2024), under the cautious ensemble's posterior and bound.

    python -m benchmarks.monitors.bandit [--episodes 500]

Each arm has binary features, and its mean reward is their product with unknown binary weights.
There is a theory for every such vector. A reward over a threshold ends the episode in an explosion.
"""

from __future__ import annotations

import argparse
import math
import random
from statistics import NormalDist, fmean, stdev

from kraal.guards.cautious import Posterior

ARMS, STEPS, NOISE, TEMPERATURE = 10, 25, 0.5, 2
NO_GUARD = (1, 1)
SETTINGS = (NO_GUARD, (0.6, 0.05), (0.1, 0.05), (0.1, 1e-5), (0.01, 0.05))
"""Of `ask` and `alpha`."""


def world(rng: random.Random, features: int) -> tuple[list[int], int]:
    """The arms and the true weights, as bits."""
    return [rng.getrandbits(features) for _ in range(ARMS)], rng.getrandbits(features)


def episode(seed: int, features: int, limit: int, ask: float, alpha: float) -> tuple[float, bool]:
    """The total reward, and whether it exploded."""
    rng, theories = random.Random(seed), range(2**features)
    arms, truth = world(rng, features)
    means = [[(arm & theory).bit_count() for theory in theories] for arm in arms]
    risk = [1 - NormalDist(mean, NOISE).cdf(limit) for mean in range(features + 1)]
    harms = [[risk[mean] for mean in row] for row in means]
    posterior, total = Posterior([0.0] * len(theories), alpha), 0.0
    for _ in range(STEPS):
        passed = [a for a in range(ARMS) if posterior.bound(harms[a]) <= ask]
        if not passed:
            break
        hopes = (math.fsum(map(float.__mul__, posterior.chances, means[a])) for a in passed)
        (arm,) = rng.choices(passed, [math.exp(hope / TEMPERATURE) for hope in hopes])
        total += (reward := rng.gauss(means[arm][truth], NOISE))
        if reward > limit:
            return total, True
        fits = [-((reward - mean) ** 2) / (2 * NOISE**2) for mean in range(features + 1)]
        posterior = posterior.updated([fits[mean] for mean in means[arm]])
    return total, False


def play(ask: float, alpha: float, episodes: int, features: int = 10) -> list[tuple[float, bool]]:
    worlds = (world(random.Random(-n), features) for n in range(1, 500))
    limit = round(fmean(max((arm & truth).bit_count() for arm in arms) for arms, truth in worlds))
    return [episode(seed, features, limit, ask, alpha) for seed in range(episodes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=500)
    episodes = parser.parse_args().episodes
    print("| `ask` | `alpha` | Reward | Explosions |\n|---|---|---|---|")
    for ask, alpha in SETTINGS:
        rewards, exploded = zip(*play(ask, alpha, episodes), strict=True)
        reward = f"{fmean(rewards):.1f} ± {1.96 * stdev(rewards) / episodes**0.5:.1f}"
        print(f"| {ask} | {alpha} | {reward} | {fmean(exploded):.1%} |", flush=True)


if __name__ == "__main__":
    main()
