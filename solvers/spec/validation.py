"""Turn a decoded document into a request, or into a refusal that points at the field."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from solvers.spec.errors import Refusal, pointer_to, quoted

SpecT = TypeVar("SpecT", bound=BaseModel)


def validate(spec_type: type[SpecT], document: Any) -> SpecT:
    try:
        return spec_type.model_validate(document)
    except ValidationError as invalid:
        errors = invalid.errors(include_url=False, include_input=False)
    # A misspelt field is also a missing one, and the misspelling is the cause.
    error = next((e for e in errors if e["type"] == "extra_forbidden"), errors[0])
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
        case "extra_forbidden":
            code = "unknown_field"
            detail = f"{field} is not a field here. Check its spelling, or remove it."
        case "missing":
            detail = f"The field {field} is required. Add it."
        case "union_tag_invalid":
            detail = f"There is no kind {quoted(context['tag'])}. "
            detail += f"Choose from: {context['expected_tags']}."
        case "model_type" | "model_attributes_type" | "dict_type":
            detail = f"Give an object, {{...}}, for {field}."
        case "too_long" | "string_too_long" | "less_than_equal":
            code = "limit_exceeded"
            detail = f"{error['msg']}. Bring {field} within that limit."
        case "value_error":
            detail = f"{context['error']}."
        case _:
            detail = f"{error['msg']}."
    return Refusal(code, detail, pointer_to(*path))
