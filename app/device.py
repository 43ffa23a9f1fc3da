"""Choose where JAX computes. Call `open_device` before anything else imports JAX."""

import os

from app.settings import Device
from solvers.spec.errors import Refusal


def open_device(device: Device) -> str:
    """Return the device's name. Asked for a GPU and finding none, fail rather than fall back."""
    os.environ["JAX_PLATFORMS"] = "cuda" if device == "gpu" else "cpu"
    # Several workers share one GPU, and by default each would claim most of its memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    try:
        found = jax.devices()[0]
    except (RuntimeError, AssertionError) as error:
        detail = (
            "A GPU was asked for, and JAX finds none. Install matchprior's `cuda` extra and an "
            "NVIDIA driver, or set MATCHPRIOR_DEVICE=cpu."
        )
        raise Refusal("no_gpu", detail, status=503) from error
    return "cpu" if found.platform == "cpu" else f"{found.platform} ({found.device_kind})"
