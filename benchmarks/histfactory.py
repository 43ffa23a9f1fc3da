"""Print the table of docs/performance.md for pyhf workspaces."""

import httpx

from benchmarks.peers import pyhf
from benchmarks.tables import heading, row, three_digits
from benchmarks.timing import fresh_service
from benchmarks.workspaces import search

# The bins of each channel, and how many normsys and histosys.
_SIZES = {3: ([2], 1, 0), 20: ([6, 4], 6, 4), 100: ([20, 15, 15, 10], 25, 15)}


def main() -> None:
    ours = "First answer, s", "Warm, s", "95% limit", "Jeffreys, s", "Its limit"
    heading("Nuisance parameters", *ours, "pyhf, s", "CLs limit")
    for count, size in _SIZES.items():
        given = search(*size, seed=1)
        request = {"model": {"histfactory": given}, "levels": [0.95]}
        try:
            with fresh_service() as service:
                cold, _ = service.document(request, "posterior")
                warm, answer = service.document(request, "posterior")
                quick, other = service.document(request | {"prior": "jeffreys"}, "posterior")
        except httpx.HTTPError as error:
            row(count, f"none ({type(error).__name__})", *[""] * 6)
            continue
        limits = (
            f"{a['quantiles'][0]:.3f} ± {a['quantile_errors'][0]:.1g}" for a in (answer, other)
        )
        seconds, rival = pyhf.limit_of_workspace(given)
        row(
            count,
            three_digits(cold),
            three_digits(warm),
            next(limits),
            three_digits(quick),
            next(limits),
            f"{three_digits(seconds)} ({three_digits(seconds / warm)}x)",
            f"{rival:.3f}",
        )


if __name__ == "__main__":
    main()
