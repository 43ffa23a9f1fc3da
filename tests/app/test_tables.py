"""Constants from CSV files: the same numbers however the file was saved, or the cause."""

import json

import pytest

from app.command.request_files import read_named_files, read_request_file
from solvers.spec.errors import Refusal

CLEAN = "id,dose,hours\nA,0.5,450\nB,1.25,12500\n"
MATRIX = [[0.5, 450], [1.25, 12500]]


def whole(path):
    read_named_files(document := read_request_file(path), path)
    return document


@pytest.fixture
def read(tmp_path):
    def read(content, **fields):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        request = {"model": {"constants": {"X": {"csv": "t.csv", **fields}}}}
        (tmp_path / "r.json").write_text(json.dumps(request))
        return whole(tmp_path / "r.json")["model"]["constants"]["X"]

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=;\nid;dose;hours\nA;0,5;450\nB;1,25;12.500\n",
        'id,dose,hours\nA,"0,5",450\nB,"1,25",12 500\n',
        'id,dose,hours\n"A, first",.5,4.5E+02\nB,1.25,"12,500"',
        "Fan trial,,,\n,,,\nid,Dose ,HOURS,\nA,0.5,450,\n,,,\nB,1.25,12500,\n,,,\n",
        "hours,résumé,dose\n450,é,0.5\n12500,,1.25\n".encode("cp1252"),
    ],
)
def test_a_file_as_it_is_really_saved(read, content):
    assert read(content, columns=["dose", "hours"]) == MATRIX


def test_columns_labels_and_files_without_a_header(read):
    assert read(CLEAN, column="dose") == [0.5, 1.25]
    assert read(CLEAN, column="id", levels=["B", "A"]) == [1, 0]
    assert read("dose\n0,5\n1,25\n\n") == [0.5, 1.25]
    assert read("0.5,450\n1.25,12500\n", header=False) == MATRIX
    assert read("id;dose\nA;1,250\n", column="dose", decimal=",") == [1.25]
    assert read('id,dose\nA,"1,250"\n', column="dose", decimal=".") == [1250]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("id,dose\nA,1\nB,\n", "line 3, column 'dose', has a missing value"),
        ("id,dose\nA,NA\n", "missing value"),
        ("dose\n1\n\n2\n", "line 3, column 'dose', has a missing value"),
        ('dose\n1\n""\n', "line 3, column 'dose', has a missing value"),
        ("id,dose\nA,5 mg\n", "not a plain number"),
        ("id,dose\nA,1e999\n", "not a plain number"),
        ("id;dose\nA;1,5\nB;2.5\n", "one decimal mark"),
        ("id;dose\nA;1,250\n", "decimals or for thousands"),
        ("id;dose\nA;1.250\n", "decimals or for thousands"),
        ("id,dose\nA,1,5\n", "line 2 has 3 cell(s)"),
        ("id,dose,hours\nA,1\n", "line 2 has 2 cell(s)"),
        ("id,dose\nA,1\nB,2\nTotal,3\n", "summary"),
        ("dose,dose\n1,2\n", "two columns"),
        ("id,doses\nA,1\n", "Did you mean"),
        ('id,dose\n"A,1\nB,2\n', "quotes"),
        ("id,dose\n", "no rows"),
        ("", "empty"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(read, content, words):
    with pytest.raises(Refusal) as caught:
        read(content, column="dose")
    assert words in caught.value.detail
    assert caught.value.pointer == "/model/constants/X"


@pytest.mark.parametrize(
    ("content", "words"), [("1\n2\n", '"header": false'), (CLEAN, "Name a `column`")]
)
def test_nothing_is_taken_for_a_header_or_a_column_by_guess(read, content, words):
    with pytest.raises(Refusal) as caught:
        read(content)
    assert words in caught.value.detail


def test_rows_can_be_chosen_by_a_label(read):
    assert read(CLEAN, column="dose", where={"id": "B"}) == [1.25]
    with pytest.raises(Refusal, match="Choose from: 'A', 'B'"):
        read(CLEAN, column="dose", where={"id": "C"})


def test_groups_become_the_rows_of_a_matrix(read):
    assert read("lot,y\nB,1\nA,2\nB,3\nA,4\n", column="y", by="lot") == [[1, 3], [2, 4]]
    for content, words in [("lot,y\nB,1\nA,2\nB,3\n", "one size"), ("lot,y\nB,1\n,2\n", "line 3")]:
        with pytest.raises(Refusal, match=words):
            read(content, column="y", by="lot")


def test_flags_mean_what_the_request_says_and_are_never_guessed(tmp_path):
    def read(content, flags):
        (tmp_path / "t.csv").write_text(content)
        (tmp_path / "r.yaml").write_text(f"censored: {{x: {{csv: t.csv, column: status{flags}}}}}")
        return whole(tmp_path / "r.yaml")["censored"]["x"]

    assert read("status\n1\n0\n", ", flags: {0: right, 1: false}") == [False, "right"]
    assert read("status\n1.0\n0.0\n", ", flags: {0: right, 1: false}") == [False, "right"]
    assert read("status\nTRUE\nfalse\n", ", flags: {True: left, False: false}") == ["left", False]
    for flags, words in [("", "what each label"), (", flags: {0: right}", "line 2.*`flags`")]:
        with pytest.raises(Refusal, match=words):
            read("status\n1\n0\n", flags)
