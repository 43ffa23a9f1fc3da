"""Compiled programs: a bounded cache of them, and running them on any number of points."""

import os
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, Generic, Protocol, TypeVar

import jax
import numpy as np

Result = TypeVar("Result", covariant=True)

CACHED_PROGRAMS = 64
# On a CPU a block's working set should stay in cache. A GPU needs enough lanes to fill it.
_BLOCK_BUDGETS = {"cpu": (2**14, 2**9), "gpu": (2**25, 2**17)}  # (numbers, points)
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_THREADS = ThreadPoolExecutor(_CORES, thread_name_prefix="matchprior")


class Kernel(Hashable, Protocol[Result]):
    """A pure JAX function of a batch and some shared arguments. Equal kernels compile once."""

    @property
    def working_numbers(self) -> int:
        """Roughly how many numbers it holds for each point."""

    def __call__(self, batch: Any, /, *shared: Any) -> Result: ...


class Program(Generic[Result]):
    """A kernel compiled for blocks of one width, so the number of points compiles nothing."""

    def __init__(self, kernel: Kernel[Result]) -> None:
        numbers, points = _BLOCK_BUDGETS[jax.default_backend()]
        fitting = max(1, numbers // kernel.working_numbers)
        self.width = int(os.environ.get("W", min(points, 1 << (fitting.bit_length() - 1))))
        # The closure belongs to this program, so evicting it frees JAX's caches for it too.
        self._function: Callable[..., Result] = jax.jit(lambda *arguments: kernel(*arguments))

    def __call__(self, batch: Any, *shared: Any) -> Any:
        """Run on a tree of NumPy arrays, points last, and return a tree of NumPy arrays."""
        leaves, layout = jax.tree.flatten(batch)
        count = leaves[0].shape[-1]

        def run_block(start: int) -> Any:
            block = [leaf[..., start : start + self.width] for leaf in leaves]
            if start + self.width > count:
                repeat_last = np.minimum(np.arange(self.width), count - start - 1)
                block = [leaf[..., repeat_last] for leaf in block]
            return jax.tree.map(
                np.asarray, self._function(jax.tree.unflatten(layout, block), *shared)
            )

        starts = range(0, count, self.width)
        blocks = list(_THREADS.map(run_block, starts)) if len(starts) > 1 else [run_block(0)]
        return jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1)[..., :count], *blocks)


@lru_cache(maxsize=CACHED_PROGRAMS)
def compiled(kernel: Kernel[Result]) -> Program[Result]:
    return Program(kernel)
