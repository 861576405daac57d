"""How far a network's sums really go, for inputs within ±1. Worst-case bounds compound by layer, and say little."""

import numpy as np

from nncontrol.firmware.networks.dense import Trained
from nncontrol.networks.activations import Activation

MOST_PROBES, FEWEST_PROBES = 4096, 256
MOST_SUMS = 2**22  # held at once, so a very large network gets fewer probes
SEARCH_STEPS = 8
NUDGE = 1e-6


def probes(trained: Trained, rng: np.random.Generator) -> np.ndarray:
    """Rows of inputs: half spread evenly, a quarter at corners, and a quarter from near the centre out to the faces."""
    shape = int(np.clip(MOST_SUMS // sum(trained.sizes), FEWEST_PROBES, MOST_PROBES)) // 4, trained.sizes[0]
    reach = 2.0 ** rng.uniform(-9, 3, (shape[0], 1))
    parts = [rng.uniform(-1, 1, shape) * scale for scale in (1, 1, reach)]
    return np.vstack([*parts, rng.choice([-1.0, 1.0], shape)]).clip(-1, 1)


def extremes(trained: Trained, layer: int, x: np.ndarray) -> np.ndarray:
    """Inputs that take each sum of a layer lowest, then highest, found by climbing from the best rows of `x`.

    With many inputs, chance comes nowhere near them. Each step is Frank and Wolfe's, toward the steepest corner.
    """
    sums = trained.sums(x)[layer]
    best = x[np.concatenate([sums.argmin(axis=0), sums.argmax(axis=0)])[: len(x)]]
    rows = np.arange(len(best))
    aim = np.zeros((len(best), sums.shape[1]))
    aim[rows, rows % sums.shape[1]] = np.where(rows < sums.shape[1], -1, 1)
    height, at = np.full(len(best), -np.inf), best.copy()
    for step in range(SEARCH_STEPS):
        all_sums = trained.sums(at)
        reached = (all_sums[layer] * aim).sum(axis=1)
        best[reached > height], height = at[reached > height], np.maximum(reached, height)
        at += 2 / (step + 2) * (np.sign(_gradient(trained, all_sums[: layer + 1], aim)) - at)
    return best


def _gradient(trained: Trained, sums: list[np.ndarray], aim: np.ndarray) -> np.ndarray:
    """Of aim · the last of `sums`, with respect to the input."""
    gradient = aim @ trained.layers[len(sums) - 1].weights
    for (weights, _, activation), total in reversed(list(zip(trained.layers, sums[:-1], strict=False))):
        gradient = (gradient * (activation.apply(total + NUDGE) - activation.apply(total)) / NUDGE) @ weights
    has_path = trained.linear is not None and len(sums) == len(trained.layers)
    return gradient + aim @ trained.linear if has_path else gradient


def extents(trained: Trained, x: np.ndarray, headroom: float) -> list[np.ndarray]:
    """For each layer, its sums' (lows, highs): `headroom` times as wide as was found, but no wider than is possible."""
    x = np.vstack([x, *(extremes(trained, layer, x) for layer in range(len(trained.layers)))])
    found = [np.array([sums.min(axis=0), sums.max(axis=0)]) for sums in trained.sums(x)]
    padded = [ends.mean(axis=0) + headroom * (ends - ends.mean(axis=0)) for ends in found]
    return [np.clip(ends, *possible) for ends, possible in zip(padded, worst_case(trained), strict=True)]


def worst_case(trained: Trained) -> list[np.ndarray]:
    """For each layer, (lows, highs) that its sums cannot pass."""
    found, results = [], np.array([[-1.0], [1.0]]) * np.ones(trained.sizes[0])
    for layer in trained.layers:
        middle, radius = layer.weights @ results.mean(axis=0), np.abs(layer.weights) @ np.ptp(results, axis=0) / 2
        if layer is trained.layers[-1] and trained.linear is not None:
            radius += np.abs(trained.linear).sum(axis=1)
        found.append(middle + layer.bias + np.array([-radius, radius]))
        results = activated(layer.activation, found[-1])
    return found


def activated(activation: Activation, ends: np.ndarray) -> np.ndarray:
    """The (lows, highs) of the results for sums between `ends`."""
    results = activation.apply(np.clip([[-np.inf], [0.0], [np.inf]], *ends))  # a Gaussian peaks at 0
    return np.array([results.min(axis=0), results.max(axis=0)])
