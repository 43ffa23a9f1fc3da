"""A request whose `model` is a workspace."""

from collections.abc import Container
from typing import Any, NamedTuple

from pydantic import BaseModel

from solvers.spec.histfactory.translation import Translation
from solvers.spec.histfactory.workspace import WorkspaceModel
from solvers.spec.validation import validate


class Notes(NamedTuple):
    warnings: list[str]
    remedy: str  # for a posterior that cannot be integrated, if the cause is known


class _Holder(BaseModel):
    model: WorkspaceModel


def has_workspace(request: Any) -> bool:
    model = request.get("model") if isinstance(request, dict) else None
    return isinstance(model, dict) and "histfactory" in model


def translated(request: dict[str, Any], fields: Container[str]) -> tuple[dict[str, Any], Notes]:
    """Return the ordinary request. Of the `fields`, the workspace fills gaps."""
    translation = Translation(validate(_Holder, request).model)
    whole = request | {"model": translation.model}
    if translation.interest and request.get("interest") is None:
        whole["interest"] = translation.interest
    if "data" in fields and isinstance(data := request.get("data", {}), dict):
        whole["data"] = {name: x.tolist() for name, x in translation.data.items()} | data
    for field in "grid", "truth":
        if field in fields and isinstance(given := request.get(field), dict):
            whole[field] = given | {
                name: value
                for name, value in translation.initial.items()
                if _lacks(given, name, value)
            }
    return whole, Notes(translation.warnings, translation.edge_remedy)


def _lacks(grid: dict[str, Any], name: str, value: Any) -> bool:
    elements = range(len(value)) if isinstance(value, list) else [None]
    return name not in grid and not all(f"{name}[{k}]" in grid for k in elements)
