"""Compiled programs: a bounded cache of them, and running them on any number of points."""

import os
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from threadpoolctl import ThreadpoolController

CACHED_PROGRAMS = 80
_BULK = 8
_CORES = os.process_cpu_count() or 1
_THREADS = ThreadPoolExecutor(_CORES, thread_name_prefix="matchprior")

# BLAS's threads spin after each product, and take the cores from the solves that follow.
with_one_blas_thread: Callable[[Any], Any] = ThreadpoolController().wrap(limits=1, user_api="blas")


class Kernel[Result](Hashable, Protocol):
    """A pure JAX function of a batch and some shared arguments. Equal kernels compile once."""

    @property
    def working_numbers(self) -> int:
        """Roughly how many numbers it holds for each point."""

    def __call__(self, batch: Any, /, *shared: Any) -> Result: ...


def _block_width(working_numbers: int, is_bulk: bool) -> int:
    """Return the points per block, a power of two.

    On a CPU a block should stay in cache, yet fill the vector units even when it cannot. A GPU
    needs many lanes to be busy at all. A short kernel that runs in bulk must outweigh its call.
    """
    if jax.default_backend() == "cpu":
        fewest = min(max(2**20 // working_numbers, 4), 32)
        usual = min(2**14 // working_numbers, 512) * (_BULK if is_bulk else 1)
        width = min(max(usual, fewest), 2**22 // working_numbers)
    else:
        width = min(2**25 // working_numbers, 2**16)
    return 1 << max(width.bit_length() - 1, 0)


class Program[Result]:
    """A kernel compiled for blocks of one width, so the number of points compiles nothing."""

    def __init__(self, kernel: Kernel[Result], is_bulk: bool) -> None:
        # A kernel that makes many lanes of each point fills a block with fewer points.
        lanes = getattr(kernel, "lanes_per_point", 1)
        self.width = max(_block_width(kernel.working_numbers // lanes, is_bulk) // lanes, 1)
        # The closure belongs to this program, so evicting it frees JAX's caches for it too.
        self._function = jax.jit(lambda *arguments: kernel(*arguments))

    def __call__(self, batch: np.ndarray, *shared: Any) -> Result:
        """Run on the columns of a matrix, and return a tree of NumPy arrays, points last."""
        count = batch.shape[1]
        # Python's and NumPy's floats differ in type to JAX, and would compile twice.
        shared = tuple(np.float64(item) if isinstance(item, float) else item for item in shared)

        def run_block(start: int) -> Any:
            block = batch[:, start : start + self.width]
            if block.shape[1] < self.width:
                block = block.take(np.arange(self.width), axis=1, mode="clip")
            return jax.tree.map(np.asarray, self._function(block, *shared))

        blocks = in_parallel(run_block, range(0, count, self.width))
        return jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1)[..., :count], *blocks)


def unfused[Tree, T](function: Callable[[Tree], T], argument: Tree) -> T:
    """Call behind a branch, or XLA would copy the work into every kernel that reads a result."""
    function = jax.jit(function)
    blank = jax.tree.map(lambda a: jnp.zeros(a.shape, a.dtype), jax.eval_shape(function, argument))
    has_numbers = jnp.stack([~jnp.isnan(leaf).all() for leaf in jax.tree.leaves(argument)]).all()
    return jax.lax.cond(has_numbers, function, lambda _: blank, argument)


def frozen[T](function: Callable[[], T]) -> T:
    """Call with no derivative for what it closes over, so that none of its loops carries one."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()
    results = jax.core.eval_jaxpr(traced.jaxpr, jax.lax.stop_gradient(traced.consts))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def in_parallel[T](work: Callable[[int], T], items: range) -> list[T]:
    """Map over the cores. XLA and NumPy release the interpreter while they compute."""
    return list(_THREADS.map(work, items) if len(items) > 1 else map(work, items))


_kept = lru_cache(maxsize=CACHED_PROGRAMS)(Program)


def compiled(kernel: Kernel[Any], is_bulk: bool = False) -> Program[Any]:
    return _kept(kernel, is_bulk)
