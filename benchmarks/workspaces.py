"""Random pyhf workspaces, shaped like a search: a falling background under a rising signal."""

from typing import Any

import numpy as np


def modifier(name: str, kind: str, data: Any = None) -> dict:
    return {"name": name, "type": kind, "data": data}


def sample(name: str, counts: Any, *modifiers: dict) -> dict:
    return {"name": name, "data": np.asarray(counts, float).tolist(), "modifiers": list(modifiers)}


def workspace(channels: dict[str, list[dict]], counts: dict[str, Any], *settings: dict) -> dict:
    config = {"poi": "mu", "parameters": list(settings)}
    return {
        "channels": [{"name": name, "samples": samples} for name, samples in channels.items()],
        "observations": [{"name": k, "data": np.asarray(n).tolist()} for k, n in counts.items()],
        "measurements": [{"name": "search", "config": config}],
        "version": "1.0.0",
    }


def search(lengths: list[int], normsys: int, histosys: int, seed: int = 0) -> dict:
    """It has a nuisance parameter for each bin, and for each systematic. No signal is present."""
    random, channels, counts = np.random.default_rng(seed), {}, {}

    def systematics(nominal: np.ndarray) -> list[dict]:
        found = []
        for k in np.flatnonzero(random.uniform(size=normsys) < 0.6):
            size, lean = random.normal(0, 0.04), random.uniform(0.7, 1.3)
            found.append(modifier(f"norm{k}", "normsys", {"hi": 1 + size, "lo": 1 - lean * size}))
        for k in np.flatnonzero(random.uniform(size=histosys) < 0.6):
            tilt = nominal * np.polyval(random.normal(0, 0.02, 3), np.linspace(-1, 1, len(nominal)))
            high, low = nominal + tilt, nominal - random.uniform(0.7, 1.3) * tilt
            shapes = {"hi_data": high.tolist(), "lo_data": low.tolist()}
            found.append(modifier(f"shape{k}", "histosys", shapes))
        return found

    for number, length in enumerate(lengths):
        name, x = f"region{number}", np.linspace(0, 1, length)
        signal = random.uniform(1, 3) * (0.2 + x**2)
        samples = [sample("signal", signal, modifier("mu", "normfactor"), *systematics(signal))]
        for label in "top", "fakes":
            nominal = random.uniform(30, 200) * np.exp(-random.uniform(2, 4) * x)
            errors = modifier(f"stat_{name}", "staterror", (0.3 * np.sqrt(nominal)).tolist())
            samples.append(sample(label, nominal, errors, *systematics(nominal)))
        channels[name] = samples
        counts[name] = random.poisson(np.add(samples[1]["data"], samples[2]["data"]))
    return workspace(channels, counts)
