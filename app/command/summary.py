"""Readable text for the terminal."""

import json
from typing import Any

import numpy as np
from rich.console import Console

from app.command.coverage import print_coverage, print_unanswered
from app.command.limits import print_limits
from app.command.text import new_table
from solvers.spec.requests import Request

_LINE = 84
_ROWS = 12
_MATRICES = 3
_LEVELS, _COLUMNS = 5, 4


def print_summary(answer: dict[str, Any], request: Request, console: Console) -> None:
    """Print an answer's document, which may hold arrays or, from a server, lists."""
    answer = answer | {"columns": _scalar_columns(request)}
    if "verdict" in answer:
        console.print(f"Verdict: {answer['verdict']}\n{answer['summary']}")
        print_evidence(answer["evidence"], console)
    elif "coverage" in answer:
        print_coverage(answer, console)
    elif "quantiles" in answer:
        print_limits(answer, console)
    elif "parameters" in answer:
        _print_information(answer, console)
    else:
        _print_values(answer, "log_prior" if "log_prior" in answer else "residual", console)
    print_notes(answer, console)


def print_notes(answer: dict[str, Any], console: Console) -> None:
    """Print what a reader must know besides the values."""
    if criterion := answer.get("criterion"):
        size = f", at sample_size {answer['sample_size']:g}" if "sample_size" in answer else ""
        console.print(f"Criterion: {_describe_criterion(criterion)}{size}")
    if "prior" in answer and "verdict" not in answer:
        prior = answer["prior"]
        console.print(f"Prior: {_describe_prior(prior)}\nReference: {_point(prior['reference'])}")
    if "coverage" in answer:
        print_unanswered(answer, console)
    if convergence := answer.get("convergence"):
        console.print(f"Convergence: {_describe_convergence(convergence)}")
    if "files" in answer:
        console.print(_describe_export(answer))
    for cause, failure in answer.get("failures", {}).items() if "coverage" not in answer else ():
        console.print(
            f"No value at {failure['count']:,} point(s), such as {_point(failure['example'])} "
            f"({cause}). {failure['detail']} {failure['remedy']}"
        )
    for warning in answer.get("warnings", []):
        console.print(f"Warning: {warning}")


def print_evidence(evidence: dict[str, Any], console: Console) -> None:
    console.print(f"At {_point(evidence['at'])}:")
    columns = {"remainder": 3, "remainder_floor": 1, "defect": 5, "noise_floor": 1}
    table = new_table("field", "finding", *columns)
    for test in evidence["tests"]:
        numbers = (f"{test[k]:.{digits}g}" if k in test else "" for k, digits in columns.items())
        table.add_row(test["field"], test["finding"], *numbers)
    console.print(table)
    if tilt := evidence.get("tilt"):
        labels, curl = tilt["parameters"][:_ROWS], tilt.get("curl")
        console.print(f"Sweeting's h at {_point(tilt['at'])}:")
        table = new_table("", "h", *(f"curl[{label}]" for label in labels if curl))
        for row, label in enumerate(labels):
            cells = _beyond_error(curl[row], tilt["curl_error"][row]) if curl else []
            table.add_row(label, _beyond_error(tilt["h"], tilt["h_error"])[row], *cells)
        console.print(table)


def _beyond_error(values: list[float], errors: list[float]) -> list[str]:
    return [f"{v:.4g}" if abs(v) > e else "0" for v, e in zip(values, errors, strict=True)]


def pretty_request(value: Any, indent: str = "") -> str:
    """Write JSON for editing: whatever fits on a line stays on one."""
    flat, inner = json.dumps(value, ensure_ascii=False), indent + "  "
    if len(indent + flat) <= _LINE or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        lines = [inner + pretty_request(item, inner) for item in value]
    else:
        lines = [f"{inner}{json.dumps(k)}: {pretty_request(v, inner)}" for k, v in value.items()]
    return "\n".join([flat[0], ",\n".join(lines), indent + flat[-1]])


def _describe_criterion(criterion: dict[str, Any]) -> str:
    if criterion["kind"] == "matching":
        return f"matching to order {criterion['order']}"
    level, picked, at = criterion["level"], criterion["observation"], criterion["at"]
    region = "quantile" if criterion["region"] == "quantile" else "highest-density region"
    which = f"every {region}" if level == "all" else f"the {level} {region}"
    names = ", ".join(picked) if isinstance(picked, list) else picked
    return f"predictive, for {which} of {names}" + (f" at {_point(at)}" if at else "")


def _describe_prior(prior: dict[str, Any]) -> str:
    is_plain = prior["kind"] != "predictive" and prior.get("order") != 2
    text = prior["kind"] if is_plain else _describe_criterion(prior)
    tilted = "tilted (tempered)" if prior.get("tempered") else "tilted"
    if base := prior.get("base"):
        return f"{_describe_prior(base)}, {tilted} to match at the reference"
    if prior.get("local"):
        return f"Jeffreys, {tilted} at the reference to be nearly {_describe_criterion(prior)}"
    if boundary := prior.get("boundary"):
        surface = boundary.get("surface")
        surface = ", ".join(surface) if isinstance(surface, list) else surface
        where = f"on {surface}" if surface else "everywhere, since that solves the equation"
        return f"{text}, equal to {boundary['value']} {where}"
    if groups := prior.get("groups"):
        text += f", for the groups {' '.join('(' + ', '.join(group) + ')' for group in groups)}"
        ranges = [f"{key} from {low} to {high}" for key, (low, high) in prior["boxes"].items()]
        return f"{text}, with {', '.join(ranges)}" if ranges else text
    return f"{text}, with the factor {prior['factor']}" if "factor" in prior else str(text)


def _describe_convergence(convergence: dict[str, Any]) -> str:
    if not (approach := convergence.get("approach")):
        return "the information factorises, so every box gives this prior."
    verdicts = {True: "depends", False: "does not depend", None: "may depend"}
    return (
        f"integrated over {', '.join(convergence['integrated'])}, on boxes up to "
        f"R = {approach['sizes'][-1]:.2g}. The limit ({approach['method']}) is within "
        f"{approach['error']:.1e} at a probe, and {verdicts[convergence.get('depends_on_boxes')]} "
        "on the boxes."
    )


def _describe_export(answer: dict[str, Any]) -> str:
    ranges = (
        f"{name} from {low:.4g} to {high:.4g}"
        for name, ends in answer.get("region", {}).items()
        for low, high in [(np.min(ends), np.max(ends))]
    )
    where = ", ".join(ranges) or "every value of the parameters"
    return f"It is a {answer['form']}, within {answer['error_estimate']:.1e}, for {where}."


def _point(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {json.dumps(value)}" for name, value in values.items())


def _scalar_columns(request: Request) -> dict[str, Any]:
    scalars = [name for name, parameter in request.model.parameters.items() if not parameter.size]
    columns = [(k, v) for k, v in (request.points or {}).items() if k in scalars and v.ndim]
    return dict(columns[:_COLUMNS])


def _location(answer: dict[str, Any], index: tuple[Any, ...]) -> dict[str, str]:
    if not (axes := answer["axes"]):
        place = {name: f"{column[index]:.6g}" for name, column in answer["columns"].items()}
        return {"point": str(index[0] if index else 0)} | place
    return {name: f"{axis[i]:.6g}" for (name, axis), i in zip(axes.items(), index, strict=True)}


def _sample(shape: tuple[int, ...], most: int) -> list[tuple[Any, ...]]:
    """Return the indices of a few points, evenly spread in flat order."""
    size = int(np.prod(shape))
    return [
        np.unravel_index(i, shape) for i in np.linspace(0, size - 1, min(size, most), dtype=int)
    ]


def _number(value: float) -> str:
    return "null" if np.isnan(value) else f"{value:.7g}"


def _print_values(answer: dict[str, Any], field: str, console: Console) -> None:
    values = np.asarray(answer[field], dtype=float)
    is_listed = isinstance(answer.get("interest"), list)
    shape = values.shape[: values.ndim - (is_listed or _is_by_level(answer))]
    low, high = (_number(f.reduce(values, axis=None)) for f in (np.fmin, np.fmax))
    error, size = answer["error_estimate"], int(np.prod(shape))
    spread = f"from {low} to {high}, with an estimated error of at most {error:.1e}"
    console.print(f"{field} at {size:,} point(s): {'all null' if low == 'null' else spread}")
    indices, columns = _sample(shape, _ROWS), _columns(answer, field)
    interests = answer["interest"] if is_listed else [""]
    if _is_by_level(answer):
        console.print("coverage_error, by level:")
    for position, interest in enumerate(interests):
        if interest:
            console.print(f"For {interest}:")
        table = new_table(*_location(answer, indices[0]), *columns)
        for index in indices:
            numbers = (_number(np.ravel(column[index])[position]) for column in columns.values())
            table.add_row(*_location(answer, index).values(), *numbers)
        console.print(table)
    _note_omissions(len(indices), size, console)


def _columns(answer: dict[str, Any], field: str) -> dict[str, np.ndarray]:
    names = [name for name in ("first_order_residual", field, "density") if name in answer]
    columns = {name: np.asarray(answer[name], dtype=float) for name in names}
    for name, values in answer.get("foot", {}).items():
        foot = np.asarray(values, dtype=float)
        if foot.shape == columns[field].shape:
            columns[f"foot.{name}"] = foot
        else:
            columns |= {f"foot.{name}[{k}]": foot[..., k] for k in range(foot.shape[-1])[:_COLUMNS]}
    errors, name = np.asarray(answer.get("coverage_error", []), dtype=float), "coverage_error[{}]"
    if _is_by_level(answer):  # the residuals are the same numbers, but for a factor
        columns, name = {}, "{}"
    for position, level in enumerate(answer.get("levels", [])[:_LEVELS]):
        columns[name.format(level)] = errors[..., position]
    return columns


def _is_by_level(answer: dict[str, Any]) -> bool:
    return bool(answer.get("criterion", {}).get("level") == "all")


def _print_information(answer: dict[str, Any], console: Console) -> None:
    interest = answer.get("interest")
    if "information" in answer:
        _print_matrices(answer, "information", answer["parameters"], console)
    if "relative_information" in answer and isinstance(interest, list):
        _print_matrices(answer, "relative_information", interest, console)
    elif "relative_information" in answer:
        _print_values(answer, "relative_information", console)
    if "orthogonality_index" in answer:
        index, error = np.asarray(answer["orthogonality_index"]), float(answer["index_error"])
        value = "" if index.ndim else f" {_number(float(index))}"
        names = ", ".join(interest) if isinstance(interest, list) else interest
        console.print(f"Orthogonality index for {names}, to within {error:.1e}:{value}")
        if isinstance(interest, list):
            _print_matrix(index, interest, console)


def _print_matrices(
    answer: dict[str, Any], field: str, labels: list[str], console: Console
) -> None:
    matrices = np.asarray(answer[field], dtype=float)
    indices = _sample(matrices.shape[:-2], _MATRICES)
    for index in indices:
        where = ", ".join(f"{k} = {v}" for k, v in _location(answer, index).items())
        console.print(f"{field.replace('_', ' ').capitalize()} at {where}")
        _print_matrix(matrices[index], labels, console)
    if len(labels) > _ROWS:
        console.print(f"Showing the first {_ROWS} of {len(labels)} parameters.")
    _note_omissions(len(indices), matrices[..., 0, 0].size, console)


def _print_matrix(matrix: np.ndarray, labels: list[str], console: Console) -> None:
    table = new_table("", *labels[:_ROWS])
    for label, row in zip(labels[:_ROWS], matrix, strict=False):
        table.add_row(label, *map(_number, row[:_ROWS]))
    console.print(table)


def _note_omissions(shown: int, total: int, console: Console) -> None:
    if shown < total:
        console.print(f"Showing {shown} of {total:,} points. For all, use --output or --json.")
