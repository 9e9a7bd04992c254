import numpy as np

from quesift.cli.report.overview import Overview
from quesift.cli.report.spool import Piece
from quesift.cli.report.traces import Trace


def piece_of(times, value, codes=0):
    """One feature, expected to be at its median and to stay within 1 of that."""
    value, expected = value[:, None], np.full((len(value), 1), np.median(value))
    score = abs(value - expected)[:, 0]
    bands = Piece.packed(value, expected, expected - 1, expected + 1)
    codes, flags = np.broadcast_to(codes, len(times)), score > 3
    regime, is_rate = np.zeros_like(times), np.zeros(value.shape, bool)
    return Piece(codes, times, score, flags, flags, regime, ("a",), value, is_rate, bands)


def traced(times, value, pace=1):
    trace = Trace((times[0], times[-1]), pace)
    trace.add(piece_of(times, value), np.arange(len(times)), 0)
    trace.finish()
    return trace


def test_a_lone_peak_keeps_its_time_and_its_entitys_row():
    times, value = np.arange(1_000_000), np.zeros(1_000_000)
    value[500_001] = 250
    overview = Overview((0, 999_999), 2, np.array([1, 0]))
    overview.add(piece_of(times, value, times % 2))
    [span] = np.flatnonzero(overview.peak)
    assert overview.edges[span] <= 500_001 < overview.edges[span + 1]
    assert np.argwhere(overview.heat).tolist() == [[0, span // 2]]
    assert overview.heat.shape == (2, 240)


def test_a_trace_keeps_a_spike_and_a_dip_in_a_large_value():
    value = np.full(100_000, 1.5e12)
    value[[300, 70_000]] += 40, -9
    trace = traced(np.arange(len(value)), value)
    assert len(trace.times) <= 201
    assert (trace.flagged[np.isfinite(trace.flagged)] - 1.5e12).tolist() == [40, -9]
    assert set(trace.high - 1.5e12) == {1}


def test_only_a_real_gap_breaks_a_traces_line():
    times = np.cumsum(np.random.default_rng(0).integers(1, 30, 100))
    assert not np.isnan(traced(times, np.ones(100), pace=10).most).any()
    times[50:] += 400
    assert np.isnan(traced(times, np.ones(100), pace=10).most).any()
