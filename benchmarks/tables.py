"""Print Markdown tables."""

import numpy as np

from benchmarks.timing import Timing

_AGREEMENT = 3e-6


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def three_digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}" if value < 1e5 else f"{float(f'{value:.3g}'):,.0f}"


def beside(peer: Timing, ours: Timing) -> str:
    disagreement = np.abs(peer.sample - ours.sample[: len(peer.sample)]).max()
    if not disagreement < _AGREEMENT:
        raise SystemExit(f"A peer disagrees by {disagreement:.1e}, so its time means nothing.")
    return (
        f"{three_digits(peer.per_point * 1e6)} ({three_digits(peer.per_point / ours.per_point)}x)"
    )
