"""Write an answer as JSON, CSV, npz or a plot."""

import csv
import enum
import io
import re
from collections.abc import Iterator
from functools import reduce
from itertools import product
from pathlib import Path
from typing import IO, Any

import numpy as np
import orjson

from solvers.spec.answers import Answer, CoverageAnswer, DataAnswer, PointwiseAnswer
from solvers.spec.errors import Refusal
from solvers.spec.status import Status

_CSV_NUMBERS_PER_WRITE = 2**18


class Format(enum.StrEnum):
    JSON = "json"
    CSV = "csv"
    NPZ = "npz"
    PNG = "png"
    SVG = "svg"


DATA_FORMS, PLOT_FORMS = (Format.JSON, Format.CSV, Format.NPZ), (Format.PNG, Format.SVG)
MEDIA_TYPES = {
    Format.JSON: "application/json",
    Format.CSV: "text/csv; charset=utf-8",
    Format.NPZ: "application/octet-stream",
    Format.PNG: "image/png",
    Format.SVG: "image/svg+xml",
}


def save_plot(answer: dict[str, Any], path: Path) -> None:
    from app.plots import write_plot  # slow to import

    write_plot(answer, plot_form_of(path), picture := io.BytesIO())
    path.write_bytes(picture.getvalue())


def plot_form_of(path: Path) -> str:
    if (suffix := path.suffix.lower().removeprefix(".")) not in (*PLOT_FORMS, "pdf"):
        raise Refusal("invalid_option", "End the name of a plot with .png, .svg or .pdf.")
    return suffix


def as_document(answer: Answer) -> dict[str, Any]:
    return answer.model_dump(exclude_none=True)


def write_answer(answer: Answer, form: Format, file: IO[bytes]) -> None:
    match form:
        case Format.JSON:
            file.write(_json(as_document(answer)))
        case Format.NPZ:
            _write_npz(answer, file)
        case Format.PNG | Format.SVG:
            from app.plots import write_plot  # slow to import

            write_plot(as_document(answer), form, file)
        case Format.CSV if isinstance(answer, DataAnswer):
            _write_limits(answer, file)
        case Format.CSV if isinstance(answer, CoverageAnswer):
            _write_coverage(answer, file)
        case Format.CSV:
            assert isinstance(answer, PointwiseAnswer)
            _write_csv(answer, file)


def _json(document: Any) -> bytes:
    # orjson writes NaN as null. It takes only contiguous arrays with at least one dimension.
    return orjson.dumps(
        document,
        option=orjson.OPT_SERIALIZE_NUMPY,
        default=lambda array: np.ascontiguousarray(array) if array.ndim else array.item(),
    )


def arrays_in(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield a document's arrays by dotted name."""
    for key, value in document.items():
        if isinstance(value, np.ndarray):
            yield prefix + key, value
        elif isinstance(value, dict):
            yield from arrays_in(value, f"{prefix}{key}.")


def _without_arrays(document: dict[str, Any]) -> dict[str, Any]:
    rest = {}
    for key, value in document.items():
        part = _without_arrays(value) if isinstance(value, dict) else value
        if not isinstance(value, np.ndarray) and not (
            isinstance(value, dict) and value and not part
        ):
            rest[key] = part
    return rest


def _write_npz(answer: Answer, file: IO[bytes]) -> None:
    document = as_document(answer)
    arrays: dict[str, Any] = dict(arrays_in(document))
    metadata = _without_arrays(document)
    arrays |= {key: value for key, value in metadata.items() if isinstance(value, float)}
    np.savez(file, allow_pickle=False, metadata=_json(metadata).decode(), **arrays)


def read_npz(content: bytes) -> dict[str, Any]:
    """Return the document of an answer that has values at points."""
    with np.load(io.BytesIO(content)) as arrays:
        document: dict[str, Any] = orjson.loads(arrays["metadata"].item())
        for name in (name for name in arrays if name != "metadata" and name not in document):
            *path, last = name.split(".")
            reduce(lambda holder, key: holder.setdefault(key, {}), path, document)[last] = arrays[
                name
            ]
    return document


def _columns(answer: PointwiseAnswer) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each scalar quantity at the points, coordinates first."""
    yield from answer.coordinates.items()
    document = as_document(answer)
    del document["axes"]
    document.pop("characteristics", None)
    for name, array in arrays_in(document):
        labels = answer.labels_of(name)
        for index in np.ndindex(array.shape[answer.status.ndim * (name not in answer.overall) :]):
            suffix = "".join(f"[{labels[k][i] if labels else i}]" for k, i in enumerate(index))
            yield name + suffix, array[(..., *index)]


def _write_limits(answer: DataAnswer, file: IO[bytes]) -> None:
    """Write a row for each level. Each interest of a list, and each other prior, adds columns."""
    document, blank = as_document(answer), np.full(len(answer.levels), None)
    columns, others = {"level": np.array(answer.levels)}, document.get("sensitivity", {})
    others |= {"plug_in": document["plug_in"]} if "plug_in" in document else {}
    for index in np.ndindex(answer.quantiles.shape[:-1]):
        suffix = "".join(f"[{document['interest'][i]}]" for i in index)
        columns[f"quantile{suffix}"] = answer.quantiles[index]
        columns[f"error{suffix}"] = answer.quantile_errors[index]
        for label, other in others.items():
            columns[f"{label}{suffix}"] = (
                other["quantiles"][index] if "quantiles" in other else blank
            )
    _write_rows([list(columns), *np.column_stack(list(columns.values())).tolist()], file)


def _write_coverage(answer: CoverageAnswer, file: IO[bytes]) -> None:
    """Write a row for each prior, true value and level, and one for each interval."""
    fields = ["coverage", "standard_error", "numerical_error", "predicted_error", "median_limit"]
    header = ["prior", *answer.axes, "sides", "level", *fields, "unanswered", "least", "most"]
    rows: list[list[Any]] = [header]
    for label, place in product(answer.coverage, np.ndindex(*map(len, answer.axes.values()))):
        truth = [axis[k] for axis, k in zip(answer.axes.values(), place, strict=True)]
        # A spreadsheet would run a label that looks like a formula.
        text, failures = re.sub(r"^(?=\s*[=+\-@])", "'", label), answer.failures.get(label)
        kinds = [("", 1, level, (*place, k)) for k, level in enumerate(answer.levels)]
        for prefix, sides, level, at in [*kinds, ("interval_", 2, answer.confidence, place)]:
            arrays = (getattr(answer, prefix + field, None) for field in fields)
            values = [array[label][at] if array else np.nan for array in arrays]
            share = failures.share[place] if failures else 0
            ends = getattr(failures, f"{prefix}coverage_range")[at] if failures else values[:1] * 2
            cells = (None if np.isnan(value) else value for value in (*values, share, *ends))
            rows.append([text, *truth, sides, level, *cells])
    _write_rows(rows, file)


def _write_rows(rows: list[list[Any]], file: IO[bytes]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    file.write(text.getvalue().encode())


def _write_csv(answer: PointwiseAnswer, file: IO[bytes]) -> None:
    shape, columns = answer.status.shape, list(_columns(answer))
    _write_rows([[*(name for name, _ in columns), "failure"]], file)

    arrays = [np.broadcast_to(a, shape) for a in (*(array for _, array in columns), answer.status)]
    stride = max(1, _CSV_NUMBERS_PER_WRITE // len(arrays))
    for start in range(0, answer.status.size, stride):
        rows = np.column_stack([array.flat[start : start + stride] for array in arrays])
        # A JSON matrix is nearly CSV, and orjson prints floats far faster than `csv` does.
        text = _json(rows.astype(float))[2:-1] + b",["
        for status in map(Status, np.unique(rows[:, -1]).astype(int)):
            cause = "" if status == Status.OK else status.name.lower()
            text = text.replace(f",{status:d}.0],[".encode(), f",{cause}\n".encode())
        file.write(text.replace(b"null", b""))
