"""Where a histosys takes a bin's expected count to zero, and a matching prior has a pole."""

import numpy as np

from solvers.spec.histfactory.layout import Layout
from solvers.spec.histfactory.names import Names
from solvers.spec.histfactory.parameters import Parameter
from solvers.spec.histfactory.workspace import Histosys

_WITHIN_REACH = 5.0  # standard deviations


@np.errstate(all="ignore")
def edge_remedy(layout: Layout, free: list[Parameter], poi: Parameter | None, names: Names) -> str:
    """Name the nearest one in a bin with no event to keep the posterior from it, with no signal."""
    is_background, edges = np.ones(layout.nominal.shape), []
    for use in poi.uses if poi and poi.kind == "normfactor" else ():
        is_background[use.row, use.bins] = 0
    background = (layout.nominal * is_background).sum(axis=0)
    for parameter in free:
        falls = np.zeros((2, len(background)))
        for use in parameter.uses:
            if isinstance(use.modifier, Histosys):
                shapes, at = use.modifier.data, (use.row, use.bins)
                moves = layout.nominal[at] - np.array([shapes.lo_data, shapes.hi_data])
                falls[:, use.bins] += moves * is_background[at]
        reaches = np.where((falls > 0) & (layout.observed < 1), background / falls, np.inf)
        side, place = np.unravel_index(reaches.argmin(), reaches.shape)
        edges.append((reaches[side, place], names.of[parameter.name], side, place))
    reach, name, side, place = min(edges)
    if not reach < _WITHIN_REACH:
        return ""
    return (
        f"Near {name} = {reach if side else -reach:.2g} no background is left in "
        f"{layout.labels[place]}, which has no event, and the information is infinite there. Give "
        '"prior": "local" or "flat", or merge that bin.'
    )
