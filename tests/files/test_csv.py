import csv
import gzip
import io
import json
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quesift.errors import QuesiftError
from quesift.files import csv_table
from tests.support.files import columns, pieces, rejections

CLEAN = "site,°C,flow\nKöln,1.5,1200.25\nBonn,-2.25,3\nUlm,0.125,4\n"
TABLE = {"site": ["Köln", "Bonn", "Ulm"], "°C": [1.5, -2.25, 0.125], "flow": [1200.25, 3, 4]}
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "file.csv"
    return lambda *given, **options: pieces(path, *given, **options)


SAVED = {
    "clean": CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "numpy's savetxt": "# " + CLEAN.replace(",", " "),
    "padded cells": CLEAN.replace(",", " , "),
    "quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "decimal commas": GERMAN,
    "decimal commas and thousands": GERMAN.replace("1200", "1.200"),
    "thin space for thousands": GERMAN.replace("1200", "1\u202f200"),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "currency": CLEAN.replace("1200.25", '"$1,200.25"'),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "brackets": CLEAN.replace("-2.25", "(2.25)"),
    "title": "Readings,,\n,,\n" + CLEAN,
    "title as wide as the table": "Readings of May,by site,in metric\n\n" + CLEAN,
    "remarks": "# Exported: today\n# By: someone\n" + CLEAN,
    "remark as wide as the table": "# exported, by me, today\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "group names": "Where,What,\n" + CLEAN,
    "units": HEADER + "\nname,deg,m3/h\n" + BODY,
    "dashes for units": HEADER + "\n,-,-\n" + BODY,
    "double spacing": CLEAN.replace("\n", "\r\r\n"),
    "blank rows": "\n" + CLEAN.replace("\nBonn", "\n\n  \n,,\nBonn") + ",,\n\n",
    "separator after every line": CLEAN.replace("\n", ",\n"),
    "separator after every record": HEADER + "\n" + BODY.replace("\n", ",\n"),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_it_was_saved_it_is_the_same_table(read, way):
    tables = read(SAVED[way])
    assert columns(tables) == TABLE
    assert not rejections(tables)


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("1,2\n3,4\n", {"0": [1, 3], "1": [2, 4]}),
        ("1,5;2,5\n3,5;4\n", {"0": [1.5, 3.5], "1": [2.5, 4]}),
        ("a,1\nb,2\n", {"0": ["a", "b"], "1": [1, 2]}),
        ("0,1,2\n5,6,7\n", {"0": [5], "1": [6], "2": [7]}),
        (",x\n0,5\n1,6\n", {"row id": [0, 1], "x": [5, 6]}),
        (",x\na,5\nb,6\n", {"0": ["a", "b"], "x": [5, 6]}),
        (",0,1,2\n0,5,6,7\n", {"row id": [0], "0": [5], "1": [6], "2": [7]}),
        (",0,1,2\na,5,6,7\n", {"row id": ["a"], "0": [5], "1": [6], "2": [7]}),
        (",0,1\n0,5.5,6.5\n", {"row id": [0], "0": [5.5], "1": [6.5]}),
        ("flow rate\n1.5\n2.5\n", {"flow rate": [1.5, 2.5]}),
        ("a,b\nx,y\nz,\n", {"a": ["x", "z"], "b": ["y", None]}),
        ("ip,b\n192.168.100.101,1.234\n", {"ip": ["192.168.100.101"], "b": [1.234]}),
        ("a,b\n1,TRUE\n2,false\n", {"a": [1, 2], "b": [1, 0]}),
        ("a,b\n1,x;y\n2,x;z\n", {"a": [1, 2], "b": ["x;y", "x;z"]}),
        ("a,b\n1;2;3;4,0.5\n5;6;7;8,1.5\n", {"a": ["1;2;3;4", "5;6;7;8"], "b": [0.5, 1.5]}),
        ("a;b\n2,412,345.5;1,000\n", {"a": [2412345.5], "b": [1000]}),
        ("a,b\n1,5m\n2,3 pumps\n", {"a": [1, 2], "b": ["5m", "3 pumps"]}),
        ("a,b\n1,about 2\n2,3\n3,4\n", {"a": [1, 2, 3], "b": ["about 2", 3, 4]}),
        (
            "t,x\n2024-01-01,NaN\n2024-01-02,1\n",
            {"t": ["2024-01-01", "2024-01-02"], "x": [None, 1]},
        ),
        ("a;b\n1.5\n2.5\n", {"a;b": [1.5, 2.5]}),
        ("a,b\n,\n,NA\n1,2\n", {"a": [None, 1], "b": [None, 2]}),
    ],
)
def test_headers_and_kinds_of_column(read, text, table):
    assert columns(read(text)) == table


@pytest.mark.parametrize("word", ["", "NA", "n/a", "#N/A", "NULL", "None", "-", "?", "#DIV/0!"])
def test_spellings_of_a_missing_number(read, word):
    assert columns(read(f"a,b\n{word},1\n2.5,2\n"))["a"] == [None, 2.5]


@pytest.mark.parametrize(
    ("cell", "amount"),
    {
        "240 ms": 0.24,
        "1.85 s": 1.85,
        "12 µs": 12e-6,
        "1.5 mins": 90,
        "2 KiB": 2048,
        "1.2 GB/s": 1.2e9,
        "3.4K req/s": 3400,
        "2.5 Mil": 2.5e6,
        "-4.5 °C": -4.5,
        "35.1%": 35.1,
    }.items(),
)
def test_grafanas_units_become_base_units(read, cell, amount):
    assert columns(read(f"a,b\n{cell},1\n"))["a"] == [pytest.approx(amount)]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_after_a_long_run_of_ascii(read, encoding):
    text = "site,x\n" + f"{'Bern' * 250},1\n" * 1100 + "Zürich,2\n"
    assert columns(read(text.encode(encoding)))["site"][-1] == "Zürich"


def test_text_that_is_ascii_as_far_as_it_is_examined_is_utf_8(read, monkeypatch):
    monkeypatch.setattr(csv_table, "HEAD_BYTES", 20)
    text = "site,x\n" + "Bern,1\n" * 9 + "Zürich,2\n"
    assert columns(read(text))["site"][-1] == "Zürich"
    with pytest.raises(QuesiftError, match="--encoding cp1252"):
        read(text.encode("cp1252"))


def test_a_table_far_too_wide_is_refused_unless_its_features_are_named(read):
    text = ",".join(f"c{index}" for index in range(9000)) + "\n" + "1," * 8999 + "2\n"
    with pytest.raises(QuesiftError, match=r"9,000 columns.*input.max_features"):
        read(text, {"max_features": 10})
    assert columns(read(text, {"max_features": 10, "features": ["c8999"]}))["c8999"] == [2]


def test_bad_rows_are_rejected_one_by_one_and_keep_their_place(read):
    tables = read('a,b\n1,2\n3\n\n4,5,6\n"7"x,8\n9,10\n11,12\nTotal,99\n')
    assert rejections(tables) == {
        1: "line 3 has 1 cell, but the table has 2",
        2: "line 5 has 3 cells, but the table has 2",
        3: "line 6 has a stray quote, or an overlong cell",
        6: "line 9 is a row of totals",
    }
    assert columns(tables)["b"][:6] == [2, None, None, None, 10, 12]


def test_columns_take_the_spelling_of_the_settings(read):
    chosen = {"entity": "pump_id", "features": ["flow"]}
    table = columns(read("Pump ID,FLOW,Label\n007,1,0\n", chosen, required=["label"]))
    assert table == {"pump_id": ["007"], "flow": [1], "label": [0]}


def test_a_copied_identifier_is_not_rounded(read):
    table = columns(read("id,x\n12345678901234567891,1\n", {"copy_fields": ["id", "x"]}))
    assert table == {"id": ["12345678901234567891"], "x": [1]}


@pytest.mark.parametrize(
    ("text", "message", "cure", "first"),
    [
        ('a,b\n"1,234",1\n', "line 2.*'1,234'.*--decimal", {"decimal": "."}, 1234),
        ("a;b\n1,234;1\n", "line 2.*'1,234'.*--decimal", {"decimal": ","}, 1.234),
        ("a;b\n1.234;1\n", r"line 2.*'1\.234'.*--decimal", {"decimal": ","}, 1234),
        ("a\n1,5\n2,5\n", "header names 1 of.*--decimal ,", {"decimal": ","}, 1.5),
        pytest.param(
            "a;b\n" + "7;1\n" * 2000 + "1,5;1\n",
            "line 2002.*--decimal",
            {"decimal": ","},
            7,
            id="late",
        ),
    ],
)
def test_an_ambiguous_number_stops_with_its_cure(read, text, message, cure, first):
    with pytest.raises(QuesiftError, match=message):
        read(text)
    assert columns(read(text, **cure))["a"][0] == first


def test_the_header_and_the_encoding_can_be_stated(read):
    assert columns(read("x\n400,410\n1,2\n", header_line=2)) == {"400": [1], "410": [2]}
    assert columns(read("x,y\n1,2\n3,4\n", header_line=0))["0"] == ["x", 1, 3]
    assert columns(read("ток,b\n1,2\n".encode("cp1251"), encoding="cp1251"))["ток"] == [1]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a,a\n1,2\n", {}, "2 columns are called 'a'"),
        ("a,label\n1,2\n", {"required": ["lable"]}, r"no column 'lable'. Did you mean 'label'\?"),
        ('a,b\n1,2\n3,"4\n5,6\n7,8\n', {}, "line 3: a quote"),
        (b"a,b\n1,\xe9\n", {"encoding": "utf-8"}, "--encoding"),
        (b"PK\x03\x04", {}, "workbook"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {}, "cannot read .*file.csv"),
        ("t,x\n43899.42,1\n", {"settings": {"timestamp": "t"}}, "43899.42.*count of days"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(read, text, options, message):
    with pytest.raises(QuesiftError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("date", "meant"),
    [
        ("2024-01-31 17:04:05", "2024-01-31T17:04:05"),
        ("31/01/2024 17:04:05.25", "2024-01-31T17:04:05.25"),
        ("1/31/24 5:04 PM", "2024-01-31T17:04"),
        ("02.01.2024 17:04:05", "2024-01-02T17:04:05"),
        ("2024/01/02 17:04:05 +05:30", "2024-01-02T17:04:05+05:30"),
        ("31 Jan 2024 17:04:05", "2024-01-31T17:04:05"),
        ("Wed, 31 Jan 2024 17:04:05 GMT", "2024-01-31T17:04:05Z"),
        ("Wed Jan 31 2024 17:04:05 GMT+0100", "2024-01-31T17:04:05+01:00"),
        ("January 31, 2024", "2024-01-31T00:00"),
        ("20240131", "2024-01-31T00:00"),
        ("202401311704", "2024-01-31T17:04"),
        ("20240131170405", "2024-01-31T17:04:05"),
    ],
)
def test_dates_become_iso_8601(read, date, meant):
    (cell,) = columns(read(f't,x\n"{date}",1\n', {"timestamp": "t"}))["t"]
    assert datetime.fromisoformat(cell) == datetime.fromisoformat(meant)


@pytest.mark.parametrize(
    ("times", "unit"), [([20240131, 20240132], "auto"), ([20240131], "s"), ([2024013117], "auto")]
)
def test_digits_that_may_be_no_date_stay_a_number(read, times, unit):
    text = "t,x\n" + "".join(f"{time},1\n" for time in times)
    assert columns(read(text, {"timestamp": "t", "timestamp_unit": unit}))["t"] == times


def test_day_and_month_are_never_guessed(read):
    def times(*dates, **options):
        text = "t,x\n" + "".join(f"{date},1\n" for date in dates)
        return [cell[:10] for cell in columns(read(text, {"timestamp": "t"}, **options))["t"]]

    with pytest.raises(QuesiftError, match=r"record 0: 01/02/2024.*--date-order"):
        times("01/02/2024")
    assert times("01/02/2024", date_order="mdy") == ["2024-01-02"]
    assert times("01/02/2024", "13/02/2024") == ["2024-02-01", "2024-02-13"]
    unreadable = ["02/13/2024", "30/02/2024", "soon"]
    assert times(*unreadable, date_order="dmy") == unreadable


@quick
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_numbers_are_the_floats_that_json_gives(read, numbers, untidy):
    cells = [f"{number:.20e}" for number in numbers] + [repr(number) for number in numbers]
    text = "a;b\n" + "".join(f"{cell}{'%' * untidy};1\n" for cell in cells)
    expected = [json.loads(cell) for cell in cells]
    assert columns(read(text))["a"] == columns(read(text.replace(".", ",")))["a"] == expected


@quick
@given(st.lists(st.text('ab,"\n', min_size=1), min_size=1, max_size=20), st.integers(1, 60))
def test_quoted_cells_survive_being_read_in_pieces(read, texts, size):
    rows = [[7, 8, "x"]] * 8 + [[index, 0.5, f"<{text}>"] for index, text in enumerate(texts)]
    file = io.StringIO()
    csv.writer(file).writerows([["n", "x", "note"], *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_table, "PIECE_BYTES", 30 + size)
        tables = read(file.getvalue())
    assert [list(row) for row in zip(*columns(tables).values(), strict=True)] == rows
    assert [offset for table in tables for offset in table.offsets] == list(range(len(rows)))


PARTS = [*'\n\n\n,,;\t "#.-%(\0é', "1", "25", "a", "t", "1/2/2024", "NA", "\r"]


@settings(quick, max_examples=400)
@given(st.lists(st.sampled_from(PARTS), max_size=40).map("".join) | st.binary(), st.booleans())
def test_any_bytes_give_even_tables_or_a_message(read, content, timed):
    try:
        tables = read(content, {"timestamp": "t" if timed else None})
    except QuesiftError as error:
        assert "file.csv" in str(error)  # noqa: PT017
    else:
        assert all(len(cells) == len(table) for table in tables for cells in table.columns.values())
