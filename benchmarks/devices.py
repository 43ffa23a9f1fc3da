"""Compare a GPU with the same machine's CPU, for agreement and speed, through HTTP."""

import numpy as np

from benchmarks import workloads
from benchmarks.run import heading, row, three_digits
from benchmarks.timing import CORES, fresh_service


def main() -> None:
    logistic = workloads.other_models()["logistic regression, 200 rows, 4 coefficients"]
    works = {
        "one channel, 10 points": workloads.lhc_scattered(1, 10),
        "one channel, 100 x 100 x 100 grid": workloads.lhc_grid(100, 100, 100),
        "ten channels, 100,000 scattered points": workloads.lhc_scattered(10, 100_000),
        "100 channels, 10,000 scattered points": workloads.lhc_scattered(100, 10_000),
        "logistic regression, 20,000 points": workloads.with_points(*logistic, 20_000),
    }
    heading("Seconds", f"CPU, {CORES} cores", "GPU", "Ratio", "Largest difference")
    with fresh_service("cpu") as cpu, fresh_service("gpu") as gpu:
        for name, request in works.items():
            timings = [service.time(request, repeats=3) for service in (cpu, gpu)]
            seconds = [timing.per_point * timing.sample.size for timing in timings]
            difference = np.abs(timings[0].sample - timings[1].sample).max()
            row(name, *map(three_digits, [*seconds, seconds[0] / seconds[1]]), f"{difference:.0e}")
        for name, channels, replicates in ("one channel", 1, 20_000), ("ten channels", 10, 1000):
            request = workloads.lhc_study(channels, replicates=replicates)
            (ours, first), (theirs, second) = cpu.study(request), gpu.study(request)
            pairs = zip(first["coverage"].values(), second["coverage"].values(), strict=True)
            difference = max(np.abs(np.subtract(*pair)).max() for pair in pairs)
            cells = map(three_digits, [ours, theirs, ours / theirs])
            row(f"coverage, {name}, {replicates:,} data sets", *cells, f"{difference:.0e}")


if __name__ == "__main__":
    main()
