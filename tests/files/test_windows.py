import json
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from quesift.errors import QuesiftError
from quesift.files import Reading
from quesift.files.windows import Window, read_windows
from quesift.settings.input import InputSettings

START, END = 1706720640000, 1706724000000  # 2024-01-31, 17:04 and 18:00
WANTED = [Window(START, END, "007", "disk full")]


@pytest.fixture
def read(tmp_path):
    def read(text, name="known.csv", **settings):
        if text is not None:
            (tmp_path / name).write_text(text)
        return read_windows(
            tmp_path / name, Reading(InputSettings(**{"entity": "tags.host"} | settings))
        )

    return read


def test_a_name_that_ends_in_a_number_does_not_make_space_the_separator(read):
    text = "start,end,entity,name\n" + "2024-01-31 17:04,2024-01-31 18:00,007,ticket 12\n" * 3
    assert read(text)[0] == Window(START, END, "007", "ticket 12")


@pytest.mark.parametrize(
    "text",
    [
        "start,end,entity,name\n2024-01-31T17:04:00Z,2024-01-31T19:00+01:00,007,disk full\n",
        "Title;Host;Started At;Resolved At\r\ndisk full;007;31.01.2024 17:04;31.01.2024 18:00\r\n",
        "from\tto\ttags.host\tsummary\n1706720640\t1706724000000\t007\tdisk full\n",
        "start,end,entity,name\n1/31/24 5:04 PM,1/31/24 6:00 PM,007,disk full\n",
        "Incidents,,,\n,,,\nstart,end,entity,name\n2024-01-31 17:04,2024-01-31 18:00,007,disk full",
    ],
)
def test_a_list_is_read_as_people_save_it(read, text):
    assert read(text) == WANTED


def test_json_lines_and_parquet_mean_the_same(read, tmp_path):
    row = {"start": START, "end": "2024-01-31T18:00Z", "entity": "007", "name": "disk full"}
    assert read(json.dumps(row), "known.jsonl") == WANTED
    row["start"] = datetime(2024, 1, 31, 17, 4, tzinfo=UTC)
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "known.parquet")
    assert read(None, "known.parquet") == WANTED


def test_times_without_a_zone_are_in_the_records_zone(read):
    [window] = read("start,end\n2024-02-01 02:04,2024-02-01 03:00\n", timezone="Asia/Tokyo")
    assert (window.start, window.end, window.entity) == (START, END, None)


def test_an_entity_of_several_paths_is_named_as_in_results(read):
    text = "start,end,host,dc\n2024-01-30,,a,east\n2024-01-31,,,\n"
    assert [w.entity for w in read(text, entity=["tags.dc", "tags.host"])] == ["east,a", None]


def test_a_bare_date_is_a_whole_day_and_no_end_is_a_moment(read):
    day, moment = read("start,end\n2024-01-31 17:04,\n2024-01-30,2024-01-30\n")
    assert (day.end - day.start, moment.start, moment.end) == (86_399_999, START, START)


def test_either_column_settles_whether_the_day_comes_first(read):
    [window] = read("start,end\n02/01/2024 00:00,31/01/2024 18:00\n")
    assert END - window.start == (29 * 24 + 18) * 3_600_000


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "lists no incident"),
        ("when,what\n2024-01-31,x\n", "needs columns called start and end"),
        ("start,end\n2024-01-31 17:04,soon\n", "row 1: 'soon' is not a time"),
        ("start,end\n45322.7,45322.8\n", "'45322.7' is not a time"),
        ("start,end\n17:04,18:00\n", "'17:04' is not a time"),
        ("start,end\n2024-01-31 17:04,2024-01-31 16:00\n", "row 1 ends before it starts"),
        ("start,end\n01/02/2024 10:00,01/02/2024 11:00\n", "--date-order"),
        ("start,end\n2024-01-30,2024-01-30\n2024-01-30,2024-01-30\n2024-01-31\n", "cell"),
    ],
)
def test_no_window_is_dropped_or_guessed(read, text, why):
    with pytest.raises(QuesiftError, match=f"known.csv: .*{why}"):
        read(text)
