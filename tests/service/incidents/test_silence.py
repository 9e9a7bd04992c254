import numpy as np
import pytest

from quesift.results.encoding import incident_messages
from tests.support.scoring import START, Stream, make_settings, strict_json

MINUTE, HOUR, DAY = 60, 3600, 86400


def sent(host, seconds, skew=0):
    """Pairs of when a record arrives and the record."""
    return [(t, {"host": host, "t": START + int((t + skew) * 1000), "x": 1.0}) for t in seconds]


def every(step, start, end):
    return np.arange(start, end, step).tolist()


def stream_of(state=(), **output):
    inputs = {"entity": "host", "timestamp": "t", "features": ["x"]}
    return Stream(
        make_settings(input=inputs, output=output, detector={"warmup": 50}, state=dict(state))
    )


def replay(*sources, size=100_000, in_order=True, **output):
    pairs = [pair for source in sources for pair in source]
    records = [record for _, record in sorted(pairs, key=lambda pair: pair[0] * in_order)]
    stream = stream_of(**output)
    for start in range(0, len(records), size):
        stream.send(records[start : start + size])
        stream.restart()
    return stream


def told(events):
    return [(e["entity"], e["closed_by"] or "open") for e in events if e["kind"] == "silence"]


def seconds(event, field):
    return (event[f"{field}_timestamp"] - START) / 1000


def test_a_dead_host_is_reported_by_the_others_records_and_closed_by_its_return():
    dead = sent("dead", every(MINUTE, 0, HOUR) + every(MINUTE, 3 * HOUR, 4 * HOUR))
    stream = replay(dead, sent("alive", every(MINUTE, 1, 4 * HOUR)))
    opened, closed = stream.incidents
    assert told(stream.incidents) == [("dead", "open"), ("dead", "calm")]
    assert opened["id"] == closed["id"]
    assert seconds(opened, "first") == HOUR - MINUTE
    assert 10 * MINUTE < seconds(opened, "opened") - seconds(opened, "first") < 12 * MINUTE
    assert stream.results[opened["opened_offset"]]["timestamp"] == opened["opened_timestamp"]
    assert seconds(closed, "last") == 3 * HOUR


def test_a_gap_in_the_whole_stream_is_reported_when_it_ends():
    stream = replay(sent("a", every(10, 0, HOUR) + every(10, 7 * HOUR, 8 * HOUR)))
    assert told(stream.incidents) == [("a", "open"), ("a", "calm")]
    assert seconds(stream.incidents[1], "last") == 7 * HOUR


def test_a_retired_host_stops_alerting_and_may_come_back():
    gone = sent("gone", every(600, 0, DAY / 2) + every(600, 3 * DAY, 3.1 * DAY))
    stream = replay(gone, sent("alive", every(600, 1, 3.1 * DAY)))
    assert told(stream.incidents) == [("gone", "open"), ("gone", "silence")]


def test_the_events_do_not_depend_on_batches_or_restarts():
    rng = np.random.default_rng(0)
    sources = []
    for host in "abcd":
        gaps = rng.choice([60, 70, 5000, 40_000], 250, p=[0.5, 0.48, 0.015, 0.005])
        sources.append(sent(host, gaps.cumsum().tolist()))
    whole = replay(*sources).incidents
    assert len(told(whole)) >= 6
    assert replay(*sources, size=37).incidents == whole


MONDAY = (4 * DAY - START // 1000) % (7 * DAY)
SERVER = sent("server", every(1800, MONDAY, MONDAY + 12 * DAY))
OFFICE_HOURS = every(300, 9 * HOUR, 17 * HOUR)
# One a minute at noon, and ever fewer towards 07:00 and 19:00.
CUSTOMERS = (
    np.sort(13 + np.arcsin(np.random.default_rng(0).uniform(-1, 1, 460)) * 12 / np.pi) * HOUR
)


def on_weekdays(hours, first, last):
    return [MONDAY + day * DAY + t for day in range(first, last) if day % 7 < 5 for t in hours]


def beginnings(*sources, **output):
    """Whose each silence is, and the day and hour of its last record."""
    opened = (e for e in replay(*sources, **output).incidents if e["event"] == "open")
    return [(e["entity"], *divmod((seconds(e, "first") - MONDAY) // HOUR, 24)) for e in opened]


@pytest.mark.parametrize("company", [[], SERVER], ids=["alone", "in company"])
@pytest.mark.parametrize("first", [0, 4])
def test_a_timer_that_stops_at_night_is_reported_once_and_again_if_it_stops_by_day(company, first):
    times = on_weekdays(OFFICE_HOURS, first, 12)
    times = [t for t in times if not 8 * DAY + 10.5 * HOUR < t - MONDAY < 8 * DAY + 16 * HOUR]
    assert beginnings(sent("shop", times), company) == [("shop", first, 16), ("shop", 8, 10)]


@pytest.mark.parametrize("first", [0, 4])
def test_traffic_that_tapers_off_has_no_first_night_or_weekend(first):
    assert beginnings(sent("shop", on_weekdays(CUSTOMERS, first, 12)), SERVER) == []


def test_one_that_tapered_off_is_missed_in_the_morning():
    [opened, _] = replay(sent("shop", on_weekdays(CUSTOMERS, 0, 1)), SERVER).incidents
    assert 7 < (seconds(opened, "opened") - MONDAY - DAY) / HOUR < 10


def test_steady_random_traffic_that_stops_on_its_first_day_is_missed_at_once():
    noon = CUSTOMERS[CUSTOMERS < 13 * HOUR]
    [opened, _] = replay(sent("shop", on_weekdays(noon, 0, 1)), SERVER).incidents
    assert (seconds(opened, "opened") - MONDAY) / HOUR < 15


@pytest.mark.parametrize("lasts", [20 * MINUTE, 6 * HOUR])
def test_a_burst_at_the_start_is_no_taper(lasts):
    host = sent("host", every(0.01, MONDAY - 3, MONDAY) + every(MINUTE, MONDAY, MONDAY + lasts))
    assert told(replay(host, SERVER[:20]).incidents) == [("host", "open")]


@pytest.mark.parametrize(("last", "missed"), [(17, []), (15, [("new", 2, 14)])])
def test_a_new_source_may_rest_when_the_older_ones_do(last, missed):
    shops = [sent(name, on_weekdays(OFFICE_HOURS, 0, 4)) for name in "ab"]
    first_day = on_weekdays(every(300, 9 * HOUR, last * HOUR), 2, 3)
    new = sent("new", first_day + on_weekdays(OFFICE_HOURS, 3, 4))
    found = beginnings(*shops, new, SERVER[:180])
    assert found == [("a", 0, 16), ("b", 0, 16), *missed]


@pytest.mark.parametrize("first", [14, 18, 73])
def test_a_baseline_of_any_age_knows_the_nights_and_weekends(tmp_path, first):
    history = replay(sent("shop", on_weekdays(OFFICE_HOURS, 0, 14)))
    history.scorer.save_baseline(tmp_path / "baseline")
    stream = stream_of(state={"baseline": tmp_path / "baseline"})
    times = on_weekdays(OFFICE_HOURS, first, first + 9)
    lunch = times[120:140]
    stream.send([record for t, record in sent("shop", times) if t not in lunch])
    opened = [seconds(event, "first") for event in stream.incidents if event["event"] == "open"]
    assert opened == [times[119]]


def test_a_host_that_never_sleeps_is_missed_on_its_first_weekend():
    host = sent("host", every(600, MONDAY, MONDAY + 5 * DAY))
    assert beginnings(host, SERVER) == [("host", 4, 23)]


@pytest.mark.parametrize("again", [5 * HOUR, DAY, 7 * DAY])
def test_one_outage_does_not_hide_the_next(again):
    outages = [8 * DAY, 8 * DAY + again]
    times = every(600, 0, 16 * DAY)
    up = [t for t in times if not any(0 < t - start < 3 * HOUR for start in outages)]
    events = replay(sent("host", up), sent("other", times)).incidents
    assert [seconds(e, "first") for e in events if e["event"] == "open"] == outages


STEADY = sent("steady", every(MINUTE, 0, 3 * HOUR))
POISSON = np.random.default_rng(1).exponential(20, 500).cumsum().tolist()


@pytest.mark.parametrize(
    "other",
    [
        pytest.param(sent("once", [HOUR]), id="a one-off key"),
        pytest.param(sent("visit", every(0.01, HOUR, HOUR + 2)), id="a short burst"),
        pytest.param(sent("odd", POISSON + every(30, POISSON[-1], 3 * HOUR)), id="random gaps"),
        pytest.param(sent("ahead", every(10, HOUR, 3 * HOUR), DAY), id="a clock that is ahead"),
        pytest.param(sent("behind", every(30, HOUR, 3 * HOUR), -DAY), id="one that is behind"),
        pytest.param(
            sent("b", every(MINUTE, 0, 3 * HOUR)) + sent("b", [HOUR], 2 * DAY),
            id="one record dated ahead",
        ),
        pytest.param(
            sent("b", every(MINUTE, 0, 3 * HOUR)) + sent("b", [HOUR], -300 * DAY),
            id="one record dated behind",
        ),
        pytest.param(
            [(t // 900 * 900 + 900, r) for t, r in sent("b", every(MINUTE, 0, 3 * HOUR))],
            id="uploads in batches",
        ),
    ],
)
def test_this_is_not_silence(other):
    assert told(replay(STEADY, other).incidents) == []


def test_the_clock_goes_on_when_a_host_that_was_far_ahead_has_left():
    dead = sent("dead", every(MINUTE, -MINUTE, HOUR), 600)
    early = sent("early", every(MINUTE, -2 * MINUTE, HOUR / 4), DAY)
    assert told(replay(STEADY, dead, early).incidents) == [("dead", "open")]


def test_a_file_sorted_by_host_has_no_silence():
    sources = [sent(host, every(MINUTE, 0, 2 * HOUR)) for host in "abc"]
    assert told(replay(*sources, in_order=False).incidents) == []


def test_it_can_be_turned_off():
    stream = replay(STEADY, sent("dead", every(MINUTE, 0, HOUR)), silence_after="never")
    assert stream.incidents == []


def tick(stream, idle, now):
    outcomes = stream.scorer.tick(idle, START / 1000 + now)
    return list(map(strict_json, incident_messages(outcomes)[1]))


def two_hosts(start, end):
    pairs = sent("a", every(10, start, end)) + sent("b", every(10, start + 1, end))
    return [record for _, record in sorted(pairs, key=lambda pair: pair[0])]


def test_the_wall_clock_reports_a_whole_partition_under_the_ids_that_a_replay_gives():
    stream, replayed = stream_of(), stream_of()
    stream.send(two_hosts(0, 600))
    assert tick(stream, 90, 690) == []
    opened = tick(stream, 120, 720)
    assert told(opened) == [("a", "open"), ("b", "open")]
    stream.restart()
    assert tick(stream, 300, 1020) == []
    stream.send(two_hosts(1200, 1300))
    assert told(stream.incidents) == [("a", "calm"), ("b", "calm")]
    replayed.send(two_hosts(0, 600) + two_hosts(1200, 1300))
    assert {e["id"] for e in replayed.incidents} == {e["id"] for e in opened + stream.incidents}


def test_the_end_of_an_old_backlog_is_not_silence():
    stream = stream_of()
    stream.send(two_hosts(0, 600))
    assert tick(stream, 600, 7 * DAY) == []
    stream.send([record for _, record in sent("a", every(10, 600, 900))])
    assert told(stream.incidents) == [("b", "open")]


@pytest.mark.parametrize("buffered", [False, True])
def test_an_outage_of_kafka_is_nobodys_silence(buffered):
    stream = stream_of()
    stream.send(two_hosts(0, 600))
    stream.scorer.incidents.silences.excuse(HOUR, START / 1000 + 600 + HOUR)
    assert tick(stream, HOUR + 10, HOUR + 610) == []
    if buffered:
        stream.send(sorted(two_hosts(600, 600 + HOUR), key=lambda record: record["host"]))
    stream.send(two_hosts(600 + HOUR, 900 + HOUR))
    assert told(stream.incidents) == []
    assert len(tick(stream, 600, 1500 + HOUR)) == 2


def test_a_muted_host_is_reported_only_if_it_is_still_silent_afterwards():
    stream = stream_of()
    stream.step_ms = MINUTE * 1000
    stream.scorer.mutes.mute_all(START + 200 * stream.step_ms)
    pairs = sorted(STEADY + sent("dead", every(MINUTE, 0, HOUR)), key=lambda pair: pair[0])
    stream.send([record for _, record in pairs])
    [opened] = stream.incidents
    assert 210 <= opened["opened_offset"] <= 225
