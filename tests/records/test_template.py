"""The fast path against the general one, and both against any bytes."""

import json
import math
import random

import pytest

from quesift.features.decoded import Fate
from quesift.features.decoder import Decoder
from quesift.records import reader
from quesift.records.framing import Parsed
from quesift.settings.input import InputSettings
from tests.support.decoding import WARMUP, batch_of, decode, readings

LABELS = {"entity": "who", "timestamp": "t", "filter": {"kind": ["x", 1]}}
KEYS = ["a", "b", "v", "m", "m.x", "x", "0", "", 'q"', "é", "who", "t", "kind", "v.1"]
KEYS += ["op", "after", "before", "fields", "name", "timestamp", "schema", "payload", "__deleted"]
VALUES = [None, True, 0, 1, 1.0, -0.0, 2**70, 1e308, float("nan"), "", "1.5", "x", "d", "c", "true"]
VALUES += ["BNI=", "2024-01-01", "\ud800", [], {}, [1, 2], [1, 2, 3], [1, None, "3"], [[[[1]]]]]
VALUES += ["NaN", "a: NaN,", [1, float("nan"), 3]]
ROW_SCHEMA = {"fields": [{"field": "after", "fields": [{"field": "a", "type": "double"}]}]}
SPLINTERS = [b",", b"\n", b"{", b"}", b"[", b"]", b'"', b"\\", b"\xff", b"\0", b"1e999", b'"a":7,']


def flat(rng):
    labels = {"who": rng.choice(["p", 7]), "t": 1.7e9 + rng.random(), "kind": "x"}
    return {"a": rng.random(), "b": rng.randrange(9), **labels}


def nested(rng):
    return flat(rng) | {"m": {"x": rng.random()}, "v": [rng.random(), 2, 3], "p": [{"x": 1.5}, 2]}


SHAPES = {
    "flat": (flat, {}),
    "labelled": (nested, LABELS | {"copy_fields": ["v", "x"], "categories": ["b"]}),
    "listed": (nested, {"features": ["m.x", "v.1", "p.0.x", "x"], "max_depth": 4}),
    "whole objects": (nested, {"copy_fields": ["m"]}),
    "array": (lambda rng: [rng.random(), 2, 3.5], {"copy_fields": ["1"]}),
    "matrix": (lambda rng: [[rng.random(), 2], [3, 4]], {}),
    "debezium": (lambda rng: {"op": "c", "before": None, "after": nested(rng), "t": 5}, LABELS),
    "rewritten": (lambda rng: flat(rng) | {"__deleted": "false"}, {}),
    "telegraf": (lambda rng: {"name": "x", "timestamp": 5, "fields": flat(rng)}, LABELS),
    "connect": (lambda rng: {"schema": {"fields": []}, "payload": flat(rng)}, LABELS),
    "connect and debezium": (
        lambda rng: {"schema": ROW_SCHEMA, "payload": {"op": "c", "after": nested(rng)}},
        LABELS,
    ),
    "gaps": (lambda rng: flat(rng) | {"c": rng.choice([1.5, math.nan])}, {"copy_fields": ["c"]}),
}


def change_a_value(node, rng):
    places = list(node) if isinstance(node, dict) else list(range(len(node)))
    inner = [node[place] for place in places if isinstance(node[place], dict | list)]
    action = rng.random()
    if inner and action < 0.4:
        change_a_value(rng.choice(inner), rng)
    elif places and action < 0.55:
        del node[rng.choice(places)]
    elif places or isinstance(node, dict):
        new = isinstance(node, dict) and (action > 0.8 or not places)
        value = rng.choice([*VALUES, flat(rng), {"x": 1}])
        node[rng.choice(KEYS if new else places)] = json.loads(json.dumps(value))


def damaged(make, rng):
    document = make(rng)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 3])):
        change_a_value(document, rng)
    text = json.dumps(document).encode()
    cut = rng.randrange(len(text))
    if rng.random() < 0.85:
        return [text]
    return rng.choice(
        [
            [text[:cut], text[cut:]],
            [text + rng.choice([b",", b"\n", b""]) + text],
            [text[:cut] + rng.choice(SPLINTERS) + text[cut + rng.randrange(2) :]],
            [rng.randbytes(rng.randrange(12))],
            [None],
        ]
    )


def stream(shape, seed, clean):
    rng = random.Random(seed)
    make, settings = SHAPES[shape]
    records = [make(rng) for _ in range(clean)]
    return records + [text for _ in range(600) for text in damaged(make, rng)], settings


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("shape", SHAPES)
def test_the_fast_path_gives_the_general_paths_outcome(shape, seed, monkeypatch):
    records, settings = stream(shape, seed, clean=100)
    fast = decode(records, size=11 + 9 * seed, **settings)
    assert {Fate(fate) for fate in fast.fates} == set(Fate)
    monkeypatch.setattr(reader.Reader, "learn", lambda *_: None)
    assert fast == decode(records, size=len(records), **settings)


@pytest.mark.parametrize("shape", SHAPES)
def test_outcomes_depend_on_neither_batches_nor_restarts(shape):
    records, settings = stream(shape, seed=0, clean=0)
    whole = decode(records[:250], size=250, **settings)
    singly = decode(records[:250], size=1, **settings)
    early = [i for i, fate in enumerate(singly.fates) if fate == Fate.WITHHELD][:9]
    for seen in (whole, decode(records[:250], size=7, restart=True, **settings)):
        # Only the rest of its batch can show that one of the first records is a misfit.
        for i in seen.rejections.keys() & early:
            del seen.rejections[i]
            seen.fates[i] = Fate.WITHHELD
        assert seen == singly


@pytest.mark.parametrize("form", ["auto", "float32"])
def test_any_bytes_have_an_outcome(form):
    rng = random.Random(0)
    records = [rng.randbytes(rng.choice([0, 1, 2, 8, 8, 8, 8, 8, 30])) for _ in range(3000)]
    seen = decode(records, format=form)
    assert len(seen.fates) == len(records)
    assert seen == decode(records, size=500, format=form)


@pytest.mark.parametrize("shape", sorted(set(SHAPES) - {"whole objects"}))
def test_only_the_bad_records_of_a_batch_take_the_general_path(shape, monkeypatch):
    make, settings = SHAPES[shape]
    rng = random.Random(0)
    decoder = Decoder(InputSettings(**settings), WARMUP)
    decoder.decode(batch_of([make(rng) for _ in range(100)]))
    parsed, parse = [], reader.parse_json
    monkeypatch.setattr(reader, "parse_json", lambda text: parsed.append(text) or parse(text))
    decoded = decoder.decode(batch_of([b"{" if i % 10 == 0 else make(rng) for i in range(100)]))
    assert (parsed, len(decoded.rows)) == ([b"{"] * 10, 90)


def test_the_fast_path_catches_up_with_a_new_field(monkeypatch):
    decoder = Decoder(InputSettings(), WARMUP)
    grown = batch_of([record | {"note": {"by": "x"}} for record in readings(100)])
    for batch in (batch_of(readings(100)), grown):
        decoder.decode(batch)
    monkeypatch.delattr(reader, "parse_json")
    assert len(decoder.decode(grown).rows) == 100


def test_a_feature_that_is_also_a_label_keeps_its_digits():
    records = [{"a": i / 7, "b": i % 3, "c": -i, "n": 2**60 + i % 2} for i in range(200)]
    decoded = decode(records, size=50, features=["a", "b", "c", "n"], entity="n")
    assert decoded.entities[-2:] == [str(2**60), str(2**60 + 1)]


def test_text_that_says_nan_is_left_as_it_is():
    records = [{"a": 0.5, "b": math.nan, "who": "x"}] * 200 + [{"a": 1, "who": "is: NaN, too"}]
    assert decode(records, entity="who").entities[-1] == "is: NaN, too"


@pytest.mark.parametrize("shape", SHAPES)
def test_records_of_other_formats_take_the_fast_path_to_the_same_outcome(shape, monkeypatch):
    rng = random.Random(0)
    make, settings = SHAPES[shape]
    records = [make(rng) for _ in range(400)]
    for document in records[100::3]:
        change_a_value(document, rng)

    def parsed(_, batch):
        return [Parsed(reader.parse_json(value)) for value in batch.values]

    as_text = decode(records, **settings)
    monkeypatch.setattr(reader.Reader, "payloads", parsed)
    assert decode(records, **settings) == as_text


def test_line_protocol_takes_the_fast_path_to_the_same_outcome(monkeypatch):
    rng = random.Random(0)
    lines = [b"m,host=a x=%f,n=%di %d" % (rng.random(), rng.randrange(9), i) for i in range(900)]
    for i in range(200, len(lines), 3):
        cut, extra = rng.randrange(len(lines[i])), rng.choice([*SPLINTERS, b"\nm x=1", b",y=t"])
        lines[i] = lines[i][:cut] + extra + lines[i][cut:] if i % 2 else lines[i] + extra
    opened, open_record = [], reader.open_record
    monkeypatch.setattr(reader, "open_record", lambda *a: opened.append(a) or open_record(*a))
    fast = decode(lines, size=50, entity="tags.host")
    assert len(opened) < len(lines) / 2
    monkeypatch.setattr(reader.Reader, "learn", lambda *_: None)
    assert fast == decode(lines, size=len(lines), entity="tags.host")
