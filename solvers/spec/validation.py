"""Turn a decoded document into a request, or into a refusal that points at the field."""

from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from solvers.spec import limits
from solvers.spec.errors import Refusal, pointer_to, quoted

_EXAMPLES: dict[str | int, str] = {
    "priors": '{"flat": "flat", "mine": "matching"} with a label for each prior',
    "truth": '{"s": [1, 2], "b": 3} with every parameter',
    "criterion": '{"order": 2}',
    "data": '{"x": [1.2, 3.4]} with the name of each observation',
    "censored": '{"x": [false, "right"]} with the name of the observation',
}
_REMEDIES: dict[str | int, str] = {
    "order": "Matching is to first or second order.",
    "interest": "Give a scalar expression, or a list of them.",
    "surface": "Give an equation, or a list of them.",
    "levels": "Give a list of probabilities, such as [0.05, 0.95].",
    "flags": 'Each label stands for "right", "left", or false where the value is exact.',
    "at": "A label of a text column is given by its place among the `levels`, from 0.",
    "confidence": "Give a probability, such as 0.95.",
    "region": "Give each parameter a finite [low, high], or one number at which to hold it.",
    "groups": 'Give lists of names, such as [["s"], ["b", "eps"]].',
    "boxes": 'Give the two ends of each range, such as {"b": ["1 / R", "R^2"]}.',
    "lower": "For no bound, leave it out.",
    "upper": "For no bound, leave it out.",
    **dict.fromkeys(
        ["grid", "truth"], 'Give numbers, or an axis such as {"start": 0, "stop": 10, "num": 11}.'
    ),
}


def validate[SpecT: BaseModel](spec_type: type[SpecT], document: Any) -> SpecT:
    try:
        return spec_type.model_validate(document)
    except ValidationError as invalid:
        error = invalid.errors(include_url=False, include_input=False)[0]
    raise _refusal(error, _path_in(document, error))


def _path_in(document: Any, error: ErrorDetails) -> list[str | int]:
    """Drop the steps of pydantic's location that name a union's branch, not a field."""
    path = []
    for key in error["loc"]:
        in_object = isinstance(document, dict) and key in document
        if in_object or (isinstance(document, list) and isinstance(key, int)):
            path.append(key)
            document = document[key]
    if error["type"] == "missing":
        path.append(error["loc"][-1])
    return path


def _refusal(error: ErrorDetails, path: list[str | int]) -> Refusal:
    field = quoted(str(path[-1])) if path else "the request"
    context = error.get("ctx", {})
    code = "invalid_request"
    match error["type"]:
        case "field":
            code, detail, path = context["code"], context["detail"], [*path, *context["path"]]
        case "missing":
            example = (
                f", such as {_EXAMPLES[path[-1]]}"
                if path[1:] == [] and path[0] in _EXAMPLES
                else ""
            )
            detail = f"The field {field} is required. Add it{example}."
        case "union_tag_invalid" if (context["tag"], path[-1:]) == ("local", ["base"]):
            detail = "A local prior's base cannot itself be local. Give the innermost base."
        case "union_tag_invalid":
            detail = f"There is no kind {quoted(context['tag'])}. "
            detail += f"Choose from: {context['expected_tags']}. "
            if {"prior", "priors"} & {*path}:
                detail += 'Write a density as {"kind": "expression", "density": "..."}.'
        case "model_type" | "model_attributes_type" | "dict_type":
            example = _EXAMPLES.get(path[-1], "{...}") if path else "{...}"
            detail = f"Give an object, {example}, for {field}."
            detail += " A request has one prior." * (path == ["prior"])
        case "less_than_equal" | "greater_than_equal" if {"levels", "confidence"} & {*path}:
            detail = (
                f"Give a probability, such as 0.95 for 95%, at least {limits.SMALLEST_DATA_TAIL} "
                "from 0 and from 1."
            )
        case "too_long" | "string_too_long" | "less_than_equal":
            code, limit = "limit_exceeded", context.get("max_length", context.get("le"))
            unit = {"too_long": " items", "string_too_long": " characters"}.get(error["type"], "")
            detail = f"{field} passes the limit of {limit:,}{unit}. Bring it within that."
        case "value_error":
            detail = f"{context['error']}."
        case _:
            remedy = next((_REMEDIES[key] for key in reversed(path) if key in _REMEDIES), "")
            detail = f"{error['msg']}. {remedy}"
    return Refusal(code, detail.strip(), pointer_to(*path))
