"""A typed client of the service. Its answers hold NumPy arrays, with NaN for null."""

from app.client.client import Client
from app.client.datasets import as_dataset
from solvers.spec.errors import Refusal

__all__ = ["Client", "Refusal", "as_dataset"]
