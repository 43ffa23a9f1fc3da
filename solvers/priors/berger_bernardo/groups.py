"""Read the order of the parameters."""

import numpy as np

from solvers.equations.interest import read_interests, rows_of_interests
from solvers.model.model import Model
from solvers.model.points import rows_by_key
from solvers.model.space import Space
from solvers.spec.errors import Refusal, listed, pointer_to, quoted
from solvers.spec.priors import ReferenceSpec


def read_groups(
    spec: ReferenceSpec, model: Model, interest: str | list[str] | None
) -> tuple[list[list[str]], np.ndarray]:
    """Return the groups in full, and each flat parameter's place in the order of the prior."""
    ranks = np.full(model.space.size, -1)
    if spec.groups is None:
        ranks[rows_of_interests(interest, model, "A reference prior", "Or give `groups`.")] = 0
    pointers: dict[str, str] = {}
    for rank, group in enumerate(spec.groups or []):
        for position, key in enumerate(group):
            pointer = pointer_to("prior", "groups", rank, position)
            if pointers.setdefault(key, pointer) != pointer:
                detail = f"{quoted(key)} is in the groups twice. Remove one."
                raise Refusal("duplicate_name", detail, pointer)
    rows = rows_by_key(pointers, model.space)
    for rank, group in enumerate(spec.groups or []):
        ranks[[row for key in group for row in rows[key]]] = rank
    ranks[ranks < 0] = ranks.max() + 1
    groups = [keys_of(ranks == rank, model.space) for rank in range(ranks.max() + 1)]
    return groups, ranks if spec.kind == "reference" else ranks.max() - ranks


def cautions(groups: list[list[str]], model: Model, interest: str | list[str] | None) -> list[str]:
    """Warn where none of the interests is made from the first group."""
    first = {key.partition("[")[0] for key in groups[0]}
    nodes = read_interests(interest, model, "prior") if interest else ()
    if not nodes or any(node.parameters & first for node in nodes):
        return []
    return [f"These `groups` put {listed(groups[0])} first, and not the `interest`."]


def keys_of(flags: np.ndarray, space: Space) -> list[str]:
    """Name some flat parameters, a whole vector by its own name."""
    keys = []
    for name, place in space.places.items():
        keys += [name] if flags[place].all() else [space.labels[r] for r in place if flags[r]]
    return keys
