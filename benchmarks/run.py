"""Print the tables of docs/performance.md for the LHC model and its like. Needs Linux."""

import argparse
import subprocess
import sys

import numpy as np

from benchmarks import workloads
from benchmarks.tables import beside, heading, row, three_digits
from benchmarks.timing import CORES, fresh_service, time_peer

_ROUNDS = 3
# The autodiff peers are timed on a few points and scaled: large batches of them deadlock.
_POINTS_FOR_SLOW_PEERS = {1: 256, 10: 8}


def against_peers(expert: str, expert_python: str) -> None:
    works = {
        "one channel, 100 x 100 x 100 grid": (1, workloads.lhc_grid(100, 100, 100)),
        "one channel, 100,000 scattered points": (1, workloads.lhc_scattered(1, 100_000)),
        "ten channels, 10,000 scattered points": (10, workloads.lhc_scattered(10, 10_000)),
        "100 channels, 10,000 scattered points": (100, workloads.lhc_scattered(100, 10_000)),
    }
    heading("Microseconds per point", "matchprior", f"{expert}, by hand", "plain diffrax", "SciPy")
    per_point = {}
    with fresh_service() as service:
        for name, (channels, request) in works.items():
            job = workloads.as_peer_job(request)
            few = _POINTS_FOR_SLOW_PEERS.get(channels) if "points" in request else None
            peers = [(expert, expert_python, None)]
            peers += [(peer, sys.executable, few) for peer in ("diffrax", "scipy") if few]
            # Taking turns spreads a shared machine's slow spells over every side.
            rounds = [
                [service.time(request), *(time_peer(p, job, py, most) for p, py, most in peers)]
                for _ in range(_ROUNDS)
            ]
            ours, *theirs = (sorted(side)[_ROUNDS // 2] for side in zip(*rounds, strict=True))
            cells = [beside(peer, ours) for peer in theirs] + [""] * (3 - len(theirs))
            row(name, three_digits(ours.per_point * 1e6), *cells)
            per_point[channels] = ours.per_point
    print(f"\n100 channels cost {per_point[100] / per_point[10]:.1f}x as much per point as ten.")


def first_answers() -> None:
    heading("First answer, seconds", "matchprior", "plain diffrax, trace and compile", "Ratio")
    for channels, count in _POINTS_FOR_SLOW_PEERS.items():
        request = workloads.lhc_scattered(channels, count)
        with fresh_service() as service:
            ours = service.once(request)[0]
        peer = time_peer("diffrax", workloads.as_peer_job(request), sys.executable, count, 1).setup
        row(f"{channels} channel(s)", f"{ours:.1f}", f"{peer:.1f}", f"{ours / peer:.2f}")


def memory() -> None:
    with fresh_service() as service:
        seconds, values = service.once(workloads.lhc_grid(250, 200, 200))
        peak = service.peak_worker_bytes() / 1e9
    print(f"\n{values.size:,} grid points: {peak:.2f} GB in the worker, {seconds:.1f} s from cold.")


def other_models() -> None:
    heading("Model, default prior", "First answer, s", "10 points, ms", "5,000 points, ms", "Nulls")
    with fresh_service() as service:
        for name, (request, ranges) in workloads.other_models().items():
            few, many = (
                service.time(workloads.with_points(request, ranges, n)) for n in (10, 5000)
            )
            milliseconds = [three_digits(t.per_point * t.sample.size * 1e3) for t in (few, many)]
            row(name, f"{few.setup:.1f}", *milliseconds, np.isnan(many.sample).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heyoka-python", default=sys.executable, help="a Python that has heyoka")
    python = parser.parse_args().heyoka_python
    has_heyoka = (
        subprocess.run([python, "-c", "import heyoka"], capture_output=True).returncode == 0
    )
    print(f"{CORES} cores. In brackets: how many times faster matchprior is.")
    against_peers(*(("heyoka", python) if has_heyoka else ("numba", sys.executable)))
    first_answers()
    memory()
    other_models()


if __name__ == "__main__":
    main()
