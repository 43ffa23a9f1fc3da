"""Compiled programs: a bounded cache of them, and running them on any number of points."""

import math
import os
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import jax
import numpy as np

Result = TypeVar("Result", covariant=True)

CACHED_PROGRAMS = 64
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_THREADS = ThreadPoolExecutor(_CORES, thread_name_prefix="matchprior")


class Kernel(Hashable, Protocol[Result]):
    """A pure JAX function of a batch and some shared arguments. Equal kernels compile once."""

    @property
    def working_numbers(self) -> int:
        """Roughly how many numbers it holds for each point."""

    def __call__(self, batch: Any, /, *shared: Any) -> Result: ...


def _block_width(working_numbers: int) -> int:
    """Return the points per block, a power of two.

    On a CPU a block should stay in cache, yet fill the vector units even when it cannot. A GPU
    needs many lanes to be busy at all.
    """
    if jax.default_backend() == "cpu":
        width = min(max(2**14 // working_numbers, 32), 512, 2**22 // working_numbers)
    else:
        width = min(2**25 // working_numbers, 2**16)
    return 1 << max(width.bit_length() - 1, 0)


class _Layout(NamedTuple):
    """How a tree of arrays lies in one matrix, which is cheaper to hand to XLA than many."""

    tree: Any
    leaves: tuple[tuple[tuple[int, ...], Any], ...]  # the shape at one point, and the type

    def unpack(self, matrix: Any) -> Any:
        arrays, start = [], 0
        for shape, kind in self.leaves:
            rows = matrix[start : start + math.prod(shape)]
            arrays.append(rows.reshape(*shape, -1).astype(kind, copy=False))
            start += len(rows)
        return jax.tree.unflatten(self.tree, arrays)


def _pack(batch: Any) -> tuple[Any, _Layout]:
    leaves, tree = jax.tree.flatten(batch)
    rows = [leaf.reshape(-1, leaf.shape[-1]) for leaf in leaves]
    layout = _Layout(tree, tuple((leaf.shape[:-1], leaf.dtype) for leaf in leaves))
    return leaves[0].__array_namespace__().concatenate(rows, dtype=float), layout


class Program(Generic[Result]):
    """A kernel compiled for blocks of one width, so the number of points compiles nothing."""

    _result_layout: _Layout  # known once the kernel has been traced

    def __init__(self, kernel: Kernel[Result]) -> None:
        self.width = _block_width(kernel.working_numbers)

        # The closure belongs to this program, so evicting it frees JAX's caches for it too.
        def packed_kernel(layout: _Layout, block: Any, *shared: Any) -> Any:
            result, self._result_layout = _pack(kernel(layout.unpack(block), *shared))
            return result

        self._function = jax.jit(packed_kernel, static_argnums=0)

    def __call__(self, batch: Any, *shared: Any) -> Result:
        """Run on a tree of NumPy arrays, points last, and return a tree of NumPy arrays."""
        matrix, layout = _pack(batch)
        count = matrix.shape[-1]
        # Python's and NumPy's floats differ in type to JAX, and would compile twice.
        shared = tuple(np.float64(item) if isinstance(item, float) else item for item in shared)

        def run_block(start: int) -> np.ndarray:
            block = matrix.take(np.arange(start, start + self.width), axis=1, mode="clip")
            return np.asarray(self._function(layout, block, *shared))[:, : count - start]

        blocks = in_parallel(run_block, range(0, count, self.width))
        return self._result_layout.unpack(np.concatenate(blocks, axis=1))


def in_parallel(work: Callable[[int], np.ndarray], items: range) -> list[np.ndarray]:
    """Map over the cores. XLA and NumPy release the interpreter while they compute."""
    return list(_THREADS.map(work, items) if len(items) > 1 else map(work, items))


@lru_cache(maxsize=CACHED_PROGRAMS)
def compiled(kernel: Kernel[Result]) -> Program[Result]:
    return Program(kernel)
