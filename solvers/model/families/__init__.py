"""The formulas of each family. A new family is one entry here and one in `solvers.spec`."""

from solvers.model.families import counts, extremes, located, shaped, vectors
from solvers.model.families.family import Family

FORMULAS: dict[str, Family] = (
    located.FAMILIES | shaped.FAMILIES | extremes.FAMILIES | counts.FAMILIES | vectors.FAMILIES
)
