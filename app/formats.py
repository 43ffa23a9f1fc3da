"""Write an answer as JSON, CSV or npz."""

import csv
import enum
import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import orjson

from solvers.spec.answers import Answer, DataAnswer, PointwiseAnswer
from solvers.spec.status import Status

_CSV_NUMBERS_PER_WRITE = 2**18


class Format(enum.StrEnum):
    JSON = "json"
    CSV = "csv"
    NPZ = "npz"


MEDIA_TYPES = {
    Format.JSON: "application/json",
    Format.CSV: "text/csv; charset=utf-8",
    Format.NPZ: "application/octet-stream",
}


def as_document(answer: Answer) -> dict[str, Any]:
    return answer.model_dump(exclude_none=True)


def write_answer(answer: Answer, form: Format, file: BinaryIO) -> None:
    match form:
        case Format.JSON:
            file.write(_json(as_document(answer)))
        case Format.NPZ:
            _write_npz(answer, file)
        case Format.CSV if isinstance(answer, DataAnswer):
            _write_limits(answer, file)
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


def _arrays(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield a document's arrays by dotted name."""
    for key, value in document.items():
        if isinstance(value, np.ndarray):
            yield prefix + key, value
        elif isinstance(value, dict):
            yield from _arrays(value, f"{prefix}{key}.")


def _without_arrays(document: dict[str, Any]) -> dict[str, Any]:
    rest = {}
    for key, value in document.items():
        part = _without_arrays(value) if isinstance(value, dict) else value
        if not isinstance(value, np.ndarray) and not (
            isinstance(value, dict) and value and not part
        ):
            rest[key] = part
    return rest


def _write_npz(answer: Answer, file: BinaryIO) -> None:
    document = as_document(answer)
    arrays: dict[str, Any] = dict(_arrays(document))
    metadata = _without_arrays(document)
    arrays |= {key: value for key, value in metadata.items() if isinstance(value, float)}
    np.savez(file, allow_pickle=False, metadata=_json(metadata).decode(), **arrays)


def _columns(answer: PointwiseAnswer) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each scalar quantity at the points, coordinates first."""
    yield from answer.coordinates.items()
    document = as_document(answer)
    del document["axes"]
    for name, array in _arrays(document):
        labels = answer.labels_of(name)
        for index in np.ndindex(array.shape[answer.status.ndim * (name not in answer.overall) :]):
            suffix = "".join(f"[{labels[k][i] if labels else i}]" for k, i in enumerate(index))
            yield name + suffix, array[(..., *index)]


def _write_limits(answer: DataAnswer, file: BinaryIO) -> None:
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
    text = io.StringIO()
    rows = np.column_stack(list(columns.values())).tolist()
    csv.writer(text, lineterminator="\n").writerows([list(columns), *rows])
    file.write(text.getvalue().encode())


def _write_csv(answer: PointwiseAnswer, file: BinaryIO) -> None:
    shape, columns = answer.status.shape, list(_columns(answer))
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow([*(name for name, _ in columns), "failure"])
    file.write(header.getvalue().encode())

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
