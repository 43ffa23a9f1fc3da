"""Read columns of numbers from a CSV file, as a spreadsheet or a person saved it."""

import csv
import io
import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from solvers.spec import limits
from solvers.spec.errors import listed, quoted, suggestion
from solvers.spec.fields import Spec

_SEPARATORS = ";\t|,"  # the first of equals wins, and a comma may be a decimal mark
_HEADER_WITHIN = 30  # rows, since a title and notes may stand above it
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", ".", "?"}
_TRUTHS = ("true", "false")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?((\d+|[1-9]\d{{0,2}}([{group} '’\xa0\u202f]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, group in [(".", ","), (",", ".")]
}

# In YAML a year or a flag needs no quotes.
_Label = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int) else v)]


class TableError(Exception):
    """A fault in a file. The caller adds which file."""


class TableSpec(Spec):
    csv: str = Field(strict=True, min_length=1)
    column: _Label | None = None
    columns: list[_Label] | None = Field(None, min_length=1)
    levels: list[_Label] | None = Field(None, min_length=1)
    by: _Label | None = None  # the column whose groups become the rows of a matrix
    where: dict[_Label, _Label] = Field({})  # only the rows with these labels are read
    header: bool = Field(True, strict=True)
    decimal: Literal[".", ","] | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.column is not None and self.columns is not None:
            raise ValueError("Give `column` for a vector or `columns` for a matrix, not both")
        if self.by is not None and self.column is None:
            raise ValueError("`by` gathers one `column` into groups. Name it")
        if self.names and not self.header:
            raise ValueError("A file with no header has no names for its columns")
        if self.levels and len(set(map(_plain, self.levels))) < len(self.levels):
            raise ValueError("Give each of the `levels` once")
        return self

    @property
    def names(self) -> list[str]:
        return [self.column] if self.column is not None else self.columns or []

    @property
    def meanings(self) -> dict[str, Any]:
        """Of the labels, if the cells hold labels and not numbers."""
        return {level: float(code) for code, level in enumerate(self.levels or [])}

    @property
    def labels_field(self) -> str:
        return "levels"


class FlagsSpec(TableSpec):
    """Programs disagree on whether 1 marks a failure or a censoring, so each label is spelt out."""

    flags: dict[_Label, Literal["right", "left", False]] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _has_flags(cls, data: Any) -> Any:
        if "flags" not in data or "levels" in data:
            example = '"flags": {"0": "right", "1": false}, or {"True": "left", "False": false}'
            raise ValueError(f"Say what each label in the column means, as in {example}")
        return data

    @property
    def meanings(self) -> dict[str, Any]:
        return self.flags

    @property
    def labels_field(self) -> str:
        return "flags"


class _Row(NamedTuple):
    line: int
    cells: list[str]


class _Table(NamedTuple):
    separator: str
    header: list[str]
    rows: list[_Row]


def read_table(path: Path, spec: TableSpec) -> list[Any]:
    """Return a vector for one column that is not grouped, and otherwise a matrix."""
    with path.open("rb") as file:
        content = file.read(limits.BODY_BYTES + 1)
    if len(content) > limits.BODY_BYTES:
        raise TableError(f"it passes the limit of {limits.BODY_BYTES:,} bytes. Keep fewer columns")
    # A letter in another encoding can spoil a name, which is then not found, but not a number.
    text = content.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise TableError("it is not UTF-8 text. Save it as CSV UTF-8")
    table = _split(text, spec)
    places = _places(table.header, spec)
    rows = _chosen(_data_rows(table), table.header, spec)
    codes = {_plain(label): code for label, code in spec.meanings.items()}
    mark = None if codes else spec.decimal or _decimal_mark(table, rows, places)

    def value(row: _Row, place: int) -> Any:
        cell = row.cells[place]
        number = codes.get(_plain(cell)) if mark is None else _number(cell, mark)
        if number is None:
            where = f"line {row.line}, column {quoted(table.header[place])},"
            gaps = [
                str(r.line) for r in rows if any(r.cells[p].casefold() in _MISSING for p in places)
            ]
            others = f". Values are missing on lines {listed(gaps)}" * (len(gaps) > 1)
            raise TableError(f"{where} {_complaint(cell, spec)}{others}")
        return number

    if spec.by is not None:
        (place,) = _places(table.header, TableSpec(csv=spec.csv, column=spec.by))
        return [[value(row, places[0]) for row in group] for group in _groups(rows, place, spec.by)]
    if len(places) == 1 and spec.columns is None:
        return [value(row, places[0]) for row in rows]
    return [[value(row, place) for place in places] for row in rows]


def _plain(label: str) -> str:
    """Programs save true as TRUE or True, and 1 as 1.0."""
    return label.lower() if label.lower() in _TRUTHS else re.sub(r"^(-?\d+)[.,]0$", r"\1", label)


def _chosen(rows: list[_Row], header: list[str], spec: TableSpec) -> list[_Row]:
    for name, label in spec.where.items():
        (place,) = _places(header, TableSpec(csv=spec.csv, column=name))
        labels = dict.fromkeys(quoted(row.cells[place]) for row in rows)
        if not (rows := [row for row in rows if _plain(row.cells[place]) == _plain(label)]):
            raise TableError(
                f"no row has {quoted(label)} for {quoted(name)}. Choose from: {listed(labels)}"
            )
    return rows


def _groups(rows: list[_Row], place: int, name: str) -> list[list[_Row]]:
    """Return them in order of first appearance."""
    groups: dict[str, list[_Row]] = {}
    for row in rows:
        if not row.cells[place]:
            raise TableError(f"line {row.line} has no {quoted(name)}. Fill it in on every row")
        groups.setdefault(row.cells[place], []).append(row)
    (first, members), *others = groups.items()
    for label, group in others:
        if len(group) != len(members):
            raise TableError(
                f"group {quoted(label)} has {len(group)} row(s), and {quoted(first)} has "
                f"{len(members)}. `by` needs groups of one size. For others, give the plain "
                "column, with the groups in a covariance"
            )
    return list(groups.values())


def _key(name: str) -> str:
    return " ".join(name.split()).casefold()


def _rows(text: str, separator: str, most: float = math.inf) -> list[_Row]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=most == math.inf)
    rows: list[_Row] = []
    try:
        while len(rows) < most and (cells := next(reader, None)) is not None:
            rows.append(_Row(reader.line_num, [cell.strip() for cell in cells]))
    except csv.Error as error:
        line = rows[-1].line + 1 if rows else 1
        raise TableError(
            f"line {line} is not well formed CSV ({error}). Check its quotes"
        ) from None
    return rows


def _split(text: str, spec: TableSpec) -> _Table:
    """Take the separator that best shows the header: the first row with the wanted names."""
    wanted = set(map(_key, spec.names))

    def find_header(separator: str) -> tuple[int, int, int]:
        rows = _rows(text, separator, _HEADER_WITHIN)
        filled = [(index, row.cells) for index, row in enumerate(rows) if any(row.cells)]
        if not filled:
            raise TableError("it is empty")
        index, cells = max(filled, key=lambda row: len(wanted.intersection(map(_key, row[1]))))
        return len(wanted.intersection(map(_key, cells))), len(cells) > 1, index

    candidates = _SEPARATORS if spec.header or spec.decimal != "," else _SEPARATORS[:-1]
    separator = max(candidates, key=lambda candidate: find_header(candidate)[:2])
    rows = _rows(text, separator)[find_header(separator)[2] :]
    if not spec.header:
        return _Table(separator, [str(place + 1) for place in range(len(rows[0].cells))], rows)
    header = rows[0].cells
    while not header[-1]:
        header.pop()
    return _Table(separator, header, rows[1:])


def _places(header: list[str], spec: TableSpec) -> list[int]:
    if not spec.names:
        if spec.header and any(_number(name, mark) is not None for name in header for mark in ".,"):
            raise TableError(
                'its first row holds a number. Add "header": false if that row is data, and '
                "otherwise name the `columns`"
            )
        if spec.header and len(header) > 1:
            names = listed(map(quoted, header))
            raise TableError(f"there are several columns: {names}. Name a `column`, or `columns`")
        return list(range(len(header)))
    places = []
    for name in spec.names:
        found = [place for place, cell in enumerate(header) if cell == name]
        found = found or [place for place, cell in enumerate(header) if _key(cell) == _key(name)]
        if len(found) > 1:
            raise TableError(f"it has two columns named {quoted(name)}. Rename one")
        if not found:
            is_garbled = any("\ufffd" in cell for cell in header)
            remedy = (
                "Save it as CSV UTF-8" if is_garbled else suggestion(name, map(_printable, header))
            )
            raise TableError(f"it has no column {quoted(name)}. {remedy.removesuffix('.')}")
        places += found
    return places


def _data_rows(table: _Table) -> list[_Row]:
    rows, width = list(table.rows), len(table.header)
    # Among several columns an empty row is a gap in the layout. In one, it is a missing value.
    if width > 1:
        rows = [row for row in rows if any(row.cells)]
    while rows and not any(rows[-1].cells) and rows[-1].cells != [""]:
        rows.pop()
    if not rows:
        raise TableError("it has no rows of data")
    rows = [row if row.cells else row._replace(cells=[""]) for row in rows]
    for line, cells in rows:
        if len(cells) < width or any(cells[width:]):
            raise TableError(
                f"line {line} has {len(cells)} cell(s), and the header has {width}. Give each row "
                "one cell for each column, and remove notes and totals"
            )
    line, cells = rows[-1]
    for place in (place for place, cell in enumerate(cells) if _SUMMARY.fullmatch(cell)):
        if not any(_SUMMARY.fullmatch(row.cells[place]) for row in rows[:-1]):
            raise TableError(f"line {line} is a summary, {quoted(cells[place])}. Remove it")
    return rows


def _decimal_mark(table: _Table, rows: list[_Row], places: list[int]) -> str:
    """Return the mark that the columns, or else the rest of the file, leave no doubt of."""
    cells = [(row.line, row.cells[place]) for row in rows for place in places]
    marked = [(line, cell) for line, cell in cells if "." in cell or "," in cell]
    has_comma = any("," in cell for _, cell in marked)
    if not has_comma and not (marked and table.separator == ";" and len(table.header) > 1):
        return "."
    for sample in [cell for _, cell in marked], (cell for row in rows for cell in row.cells):
        marks = {tuple(mark for mark in ".," if _NUMBERS[mark].fullmatch(cell)) for cell in sample}
        if {(".",), (",",)} & marks:
            return "." if (".",) in marks else ","
    line, cell = marked[0]
    if _number(cell, ".") is None:
        return "."  # it is no number either way, which has its own message
    raise TableError(
        f"in line {line}, the mark in {quoted(cell)} could stand for decimals or for thousands. "
        'Add "decimal": "." or "decimal": ","'
    )


def _number(cell: str, mark: str) -> float | None:
    cell = cell.replace("−", "-")
    if not _NUMBERS[mark].fullmatch(cell):
        return None
    number = float(re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", "."))
    return number if math.isfinite(number) else None


def _complaint(cell: str, spec: TableSpec) -> str:
    if cell.casefold() in _MISSING:
        return f"has a missing value, {quoted(cell)}. Fill it in, or remove the row"
    if spec.meanings:
        field = spec.labels_field
        return f"has {quoted(cell)}, which is not among the `{field}`. Add it, or correct it"
    return (
        f"has {quoted(cell)}, which is not a plain number. Write numbers with one decimal mark "
        "throughout and no unit, or list the labels as `levels`"
    )


def _printable(name: str) -> str:
    return quoted(name)[1:-1]
