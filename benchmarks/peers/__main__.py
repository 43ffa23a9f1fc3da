"""Time one peer on one share of the points: `python -m benchmarks.peers NAME JOB.npz`."""

import importlib
import json
import sys
import time

import numpy as np


def main() -> None:
    peer = importlib.import_module(f"benchmarks.peers.{sys.argv[1]}")
    job = dict(np.load(sys.argv[2]))
    points = [job.pop(name) for name in sorted(job) if name.startswith("arr_")]

    def timed() -> tuple[float, np.ndarray]:
        start = time.perf_counter()
        values = solve(*points)
        return time.perf_counter() - start, values

    start = time.perf_counter()
    solve = peer.prepare(**job)
    timed()
    first = time.perf_counter() - start
    # The processes that share the cores start their timed runs together.
    print("ready", flush=True)
    sys.stdin.readline()
    runs = [timed() for _ in range(3)]
    seconds = float(np.median([seconds for seconds, _ in runs]))
    sample = runs[0][1][:100].tolist()
    print(json.dumps({"seconds": seconds, "setup": first - seconds, "sample": sample}))


if __name__ == "__main__":
    main()
