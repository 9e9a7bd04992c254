"""Records written by Confluent's serialisers, read through its client from a mock registry."""

import io
import json
import random
import ssl
import traceback
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
    topic_subject_name_strategy,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, text_format, timestamp_pb2
from google.protobuf.message_factory import GetMessageClass

from quesift.buckets.hosts import HostWatch
from quesift.errors import SettingsError
from quesift.features.decoded import Fate
from quesift.features.decoder import Decoder
from quesift.records.batch import concatenated
from quesift.records.reader import Reader
from quesift.records.rejection import Reason, RegistryUnavailable
from quesift.settings.input import InputSettings
from tests.support.decoding import WARMUP, Seen, batch_of, decode, readings
from tests.support.registry import MockRegistry
from tests.support.scene import Scene, has_partitions, metric, turn_until
from tests.support.tools import run_tool
from tests.support.traffic import Record
from tests.support.wire import Wire

GOOD = readings(80)
ROWS = [list(record.values()) for record in GOOD]
MOMENT = datetime(2024, 5, 1, 10, tzinfo=UTC)


@pytest.fixture
def registry():
    with MockRegistry() as server:
        yield server


@pytest.fixture
def client(registry):
    with SchemaRegistryClient({"url": registry.url}) as client:
        yield client


def conf(framing=prefix_schema_id_serializer):
    return {"schema.id.serializer": framing, "subject.name.strategy": topic_subject_name_strategy}


def avro_schema(name="Reading", **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return json.dumps({"type": "record", "name": name, "fields": fields})


def proto_classes(*files):
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in files:
        file = text_format.Parse(f'syntax: "proto3" {text}', descriptor_pb2.FileDescriptorProto())
        pool.AddSerializedFile(file.SerializeToString())
    return lambda name: GetMessageClass(pool.FindMessageTypeByName(name))


def proto_field(name, number, kind="TYPE_DOUBLE", more=""):
    return f'field {{ name: "{name}" number: {number} type: {kind} {more} }}'


def avro(client, names, options):
    return AvroSerializer(client, avro_schema(**dict.fromkeys(names, "double")), conf=options)


def json_schema(client, names, options):
    properties = {name: {"type": "number"} for name in names}
    return JSONSerializer(
        json.dumps({"title": "R", "properties": properties}), client, conf=options
    )


def protobuf(client, names, options):
    fields = " ".join(proto_field(name, ord(name)) for name in names)
    message = proto_classes(f'name: "r.proto" message_type {{ name: "R" {fields} }}')("R")
    serialise = ProtobufSerializer(message, client, options)
    return lambda record, context: serialise(message(**record), context)


def written(*runs):
    """A batch from runs of (serialiser, records)."""
    values, headers = [], []
    for serialise, records in runs:
        for record in records:
            headers.append([])
            values.append(
                serialise(record, SerializationContext("in", MessageField.VALUE, headers[-1]))
            )
    return batch_of(values, headers=headers)


FORMATS = pytest.mark.parametrize("writer", [avro, json_schema, protobuf])
FRAMINGS = pytest.mark.parametrize(
    "framing", [prefix_schema_id_serializer, header_schema_id_serializer]
)


@FORMATS
@FRAMINGS
def test_a_schema_changes_in_mid_stream(registry, client, writer, framing):
    batch = written(
        (writer(client, "abc", conf(framing)), [*GOOD, dict.fromkeys("abc", 0.0)]),
        (writer(client, "dca", conf(framing)), [{"d": 9.0, "c": 3.0, "a": 1.0}] * 100),
    )
    registry.requests = 0
    seen = decode(batch, registry={"url": registry.url})
    assert seen.rows == [*ROWS, [0, 0, 0]] + [[1, None, 3]] * 100
    assert registry.requests == (4 if writer is protobuf else 2)


@FRAMINGS
def test_with_no_registry_the_message_says_to_set_it(client, framing):
    seen = decode(written((avro(client, "abc", conf(framing)), GOOD)))
    assert len(seen.rejections) == len(GOOD)
    assert all("set input.registry.url" in r.message for r in seen.rejections.values())


def test_avro_references_unions_and_logical_types(registry, client):
    client.register_schema("part", Schema(avro_schema("Part", x=["null", "float"]), "AVRO"))
    text = avro_schema(
        part="Part",
        price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
        at={"type": "long", "logicalType": "timestamp-micros"},
        v={"type": "array", "items": "double"},
    )
    schema = Schema(text, "AVRO", [SchemaReference("Part", "part", 1)])
    record = {"price": Decimal("12.34"), "at": MOMENT, "v": [1.0, 2.0]}
    records = [record | {"part": {"x": x}} for x in (0.5, None)]
    batch = written((AvroSerializer(client, schema, conf=conf()), records))
    seen = decode(batch, registry={"url": registry.url}, timestamp="at")
    assert seen.rows == [[0.5, 12.34, 1, 2], [None, 12.34, 1, 2]]
    assert seen.times == [MOMENT.timestamp() * 1000] * 2


@FRAMINGS
def test_protobuf_indexes_imports_and_presence(registry, client, framing):
    fields = [
        proto_field("part", 1, "TYPE_MESSAGE", 'type_name: ".Part"'),
        proto_field("at", 2, "TYPE_MESSAGE", 'type_name: ".google.protobuf.Timestamp"'),
        proto_field("count", 3, "TYPE_INT64"),
        proto_field("maybe", 4, more="proto3_optional: true oneof_index: 0"),
        proto_field("v", 5, "TYPE_FLOAT", "label: LABEL_REPEATED"),
        'oneof_decl { name: "_maybe" }',
    ]
    message = proto_classes(
        f'name: "part.proto" message_type {{ name: "Part" {proto_field("x", 1)} }}',
        'name: "m.proto" package: "plant" message_type { name: "First" } '
        'dependency: "part.proto" dependency: "google/protobuf/timestamp.proto" '
        f'message_type {{ name: "Outer" nested_type {{ name: "In" {" ".join(fields)} }} }}',
    )("plant.Outer.In")
    records = [
        message(part={"x": 1.5}, at=MOMENT, count=7, maybe=0, v=[1, 2]),
        message(at=MOMENT),
    ]
    batch = written((ProtobufSerializer(message, client, conf(framing)), records))
    seen = decode(batch, registry={"url": registry.url}, timestamp="at")
    assert seen.layout.names == ["count", "maybe", "part.x", "v.0", "v.1"]
    assert seen.rows == [[7, 0, 1.5, 1, 2], [0, None, None, None, None]]
    assert seen.times == [MOMENT.timestamp() * 1000] * 2


def test_an_unknown_schema_is_a_rejection_and_plain_json_still_passes(registry):
    seen = decode([b"\0\0\0\0\x63data"] * 20 + [b"\0\0", GOOD[0]], registry={"url": registry.url})
    assert seen.reasons == dict.fromkeys(range(20), Reason.UNKNOWN_SCHEMA) | {20: Reason.MALFORMED}
    assert seen.rows == ROWS[:1]


@pytest.mark.parametrize("status", [500, 503, 429, 403, 404])
def test_an_outage_changes_nothing_and_the_batch_can_be_tried_again(registry, client, status):
    batch = written((lambda record, _: record, GOOD[:30]), (avro(client, "abc", conf()), GOOD[30:]))
    decoder, seen = Decoder(InputSettings(registry={"url": registry.url}), WARMUP), Seen()
    registry.failure = status
    with pytest.raises(RegistryUnavailable, match=f"HTTP {status}"):
        decoder.decode(batch)
    registry.failure = None
    seen.add(decoder.decode(batch))
    assert (seen.rows, seen.rejections) == (ROWS, {})


@pytest.mark.parametrize("kafka_client", ["kafka-python", "librdkafka"])
def test_the_daemon_waits_out_an_outage_and_loses_nothing(kafka, registry, client, kafka_client):
    batch = written(
        (lambda record, _: record, GOOD),
        (avro(client, "abc", conf()), GOOD),
        (protobuf(client, "abc", conf(header_schema_id_serializer)), GOOD),
    )
    records = [Record(None, value, batch.headers(i)) for i, value in enumerate(batch.values)]
    plain = {"entity": None, "timestamp": None, "counters": [], "registry": {"url": registry.url}}
    scene = Scene(Wire(kafka.servers), kafka={"client": kafka_client}, input=plain)
    scene.send(records[: len(GOOD)])
    registry.failure = 503
    with scene.daemon() as daemon:
        turn_until(daemon, lambda: has_partitions(daemon) and scene.caught_up())
        scene.send(records[len(GOOD) :])
        turn_until(daemon, lambda: not daemon.health.readiness()[0])
        assert metric(daemon, "quesift_records_total") == len(GOOD)
        registry.failure = None
        turn_until(daemon, lambda: scene.caught_up() and daemon.health.readiness()[0])
    assert [result["offset"] for result in scene.results()] == list(range(len(records)))
    assert not scene.read("rejected")


def test_when_the_registry_goes_away_known_schemas_still_work():
    with MockRegistry() as registry, SchemaRegistryClient({"url": registry.url}) as client:
        old = written((avro(client, "abc", conf()), GOOD))
        new = written((avro(client, "cba", conf()), GOOD))
        decoder = Decoder(InputSettings(registry={"url": registry.url}), WARMUP)
        decoder.decode(old)
    with pytest.raises(RegistryUnavailable, match="ConnectError"):
        decoder.decode(new)
    assert decoder.decode(old).rows.values.tolist() == ROWS


def test_a_look_for_pooled_hosts_holds_nothing_up_while_the_registry_is_away(registry, client):
    batch = written((avro(client, "abc", conf()), GOOD))
    watch = HostWatch(InputSettings(registry={"url": registry.url}))
    registry.failure = 503
    assert watch.check(batch) == []
    assert registry.requests


def test_joined_batches_keep_the_headers_that_name_their_schemas(registry, client):
    batch = written((avro(client, "abc", conf(header_schema_id_serializer)), GOOD))
    decoder = Decoder(InputSettings(registry={"url": registry.url}), WARMUP)
    decoder.decode(concatenated(batch[:5], batch[5:]))
    assert decoder.decode(concatenated(batch[:5], batch[5:])).rows.values.tolist() == ROWS


def test_a_refused_password_pauses_leaks_nothing_and_is_read_again(registry, client, tmp_path):
    batch = written((avro(client, "abc", conf()), GOOD))
    registry.credentials = "reader:new:one"
    file = tmp_path / "password"
    file.write_text("expired\n")
    settings = {"url": registry.url, "username": "reader", "password_file": file}
    decoder = Decoder(InputSettings(registry=settings), WARMUP)
    with pytest.raises(RegistryUnavailable, match=r"401; check input\.registry") as caught:
        decoder.decode(batch)
    assert "expired" not in "".join(traceback.format_exception(caught.value))
    file.write_text("new:one\r\n")
    assert not decoder.decode(batch).rejections
    file.unlink()
    with pytest.raises(SettingsError, match="No such file"):
        Decoder(InputSettings(registry=settings), WARMUP)


def test_certificates_are_verified(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-keyout", key, "-out", certificate, "-addext", "subjectAltName=IP:127.0.0.1"]
    run_tool("openssl", *request.split(), *files)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    records = [b'\0\0\0\0\1{"a": 1.5}']
    with MockRegistry(tls) as registry:
        registry.register("in-value", {"schema": "{}", "schemaType": "JSON"})
        settings = {"url": registry.url, "certificate_file": certificate, "key_file": key}
        with pytest.raises(RegistryUnavailable, match="cannot be verified"):
            decode(records, registry=settings)
        assert decode(records, registry=settings | {"ca_file": certificate}).rows == [[1.5]]


@FORMATS
def test_damaged_records_have_an_outcome(registry, client, writer):
    rng = random.Random(0)
    good = written((writer(client, "abc", conf()), GOOD)).values
    records = list(good)
    for value in good * 10:
        cut = rng.randrange(5, len(value))
        records.append(value[:cut] + rng.randbytes(rng.randrange(9)) + value[cut + 4 :])
    seen = decode(records, registry={"url": registry.url})
    assert seen.rows[: len(GOOD)] == ROWS
    assert set(seen.fates[len(GOOD) :]) == {Fate.READY, Fate.REJECTED}


def test_avro_that_would_exhaust_the_stack_or_memory_is_rejected(registry):
    registry.register("chain", {"schema": avro_schema("Link", next=["null", "Link"], a="int")})
    registry.register("void", {"schema": avro_schema(v={"type": "array", "items": "null"})})
    records = [
        b"\0\0\0\0\1" + b"\2" * 500_000,
        b"\0\0\0\0\2" + b"\xfe" + b"\xff" * 7 + b"\1",
        b"\0\0\0\0\1" + b"\2\0\2\4",
    ]
    seen = decode(records, registry={"url": registry.url})
    assert seen.reasons == {0: Reason.TOO_DEEP, 1: Reason.UNKNOWN_SCHEMA}
    assert seen.rows == [[2, 1]]


def framed(schema_id, data):
    return b"\0" + schema_id.to_bytes(4) + data


def test_an_id_means_the_schema_of_its_topic_s_context(registry):
    for context, field in (("", "temperature"), (":.shop:", "price")):
        registry.register(f"{context}part", {"schema": avro_schema("Part", **{field: "int"})})
        references = [{"name": "Part", "subject": "part", "version": 1}]
        subject = f"{context}{field}s-value"
        registry.register(subject, {"schema": avro_schema(p="Part"), "references": references})
    reader = Reader(InputSettings(registry={"url": registry.url}))
    for field in ("price", "temperature", "price"):
        [payload] = reader.payloads(replace(batch_of([framed(2, b"\x0e")]), topic=f"{field}s"))
        assert payload.document == {"p": {field: 7}}


def test_a_subject_may_be_named_after_the_record_and_the_root_may_be_a_union(registry):
    registry.register("shop.Sale", {"schema": avro_schema("shop.Sale", price="int")})
    references = [{"name": "shop.Sale", "subject": "shop.Sale", "version": 1}]
    registry.register("in-value", {"schema": '["null", "shop.Sale"]', "references": references})
    records = [framed(1, b"\x0e"), framed(2, b"\2\x10")]
    assert decode(records, registry={"url": registry.url}).rows == [[7], [8]]


PART = """syntax = "proto3"; package shop;
import "confluent/type/decimal.proto";
message Part { confluent.type.Decimal price = 1; }"""
ORDER = """syntax = "proto3"; package shop;
import "shop/part.proto";
import "google/protobuf/timestamp.proto";
message Order { Part part = 1; google.protobuf.Timestamp at = 2; map<string, int32> n = 3; }"""


def register_text(registry, text=ORDER):
    def body(text):
        return {"schemaType": "PROTOBUF", "schema": text, "text": text}

    registry.register("part", body(PART))
    references = [{"name": "shop/part.proto", "subject": "part", "version": 1}]
    registry.register("in-value", body(text) | {"references": references})
    # {part: {price: 12.34}, at: {seconds: 9}, n: {"k": 5}}
    return [framed(2, b"\0\n\x08\n\x06\n\2\x04\xd2\x18\2" + b"\x12\2\x08\x09\x1a\5\n\1k\x10\5")]


@pytest.mark.parametrize("descriptors", ["ignored", "broken"])
def test_protobuf_from_a_registry_that_gives_only_text(registry, descriptors):
    registry.descriptors = descriptors
    seen = decode(register_text(registry), registry={"url": registry.url}, timestamp="at")
    assert (seen.layout.names, seen.rows) == (["n.k", "part.price"], [[5, 12.34]])
    assert seen.times == [9000]


def test_wrong_text_is_a_rejection_unless_a_descriptor_may_yet_come(registry):
    records = register_text(registry, ORDER.replace("Part part", "Unknown part"))
    registry.descriptors = "ignored"
    assert decode(records, registry={"url": registry.url}).reasons == {0: Reason.UNKNOWN_SCHEMA}
    registry.descriptors = "broken"
    with pytest.raises(RegistryUnavailable, match="HTTP 500"):
        decode(records, registry={"url": registry.url})


def test_with_nowhere_to_compile_text_the_stream_waits(registry, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    registry.descriptors = "ignored"
    with pytest.raises(RegistryUnavailable, match="writable TMPDIR"):
        decode(register_text(registry), registry={"url": registry.url})


@pytest.mark.parametrize(
    ("kind", "logical", "value"),
    [
        ("long", "timestamp-millis", 2**63 - 1),
        ("long", "local-timestamp-micros", -(2**63)),
        ("int", "date", 2**31 - 1),
        ("long", "time-micros", 86_400_000_000),
        ("string", "uuid", ""),
    ],
)
def test_an_avro_value_that_python_cannot_hold_is_missing(registry, client, kind, logical, value):
    registry.register(
        "s", {"schema": avro_schema(a="int", t={"type": kind, "logicalType": logical})}
    )
    data = io.BytesIO()
    fastavro.schemaless_writer(data, json.loads(avro_schema(a="int", t=kind)), {"a": 7, "t": value})
    records, settings = [framed(1, data.getvalue())], {"url": registry.url}
    assert decode(records, registry=settings).rows == [[7]]
    assert decode(records, registry=settings, timestamp="t").reasons == {0: Reason.BAD_TIMESTAMP}


def test_a_recursive_avro_type_keeps_its_other_types(registry):
    colour = {"type": "enum", "name": "Colour", "symbols": ["red", "blue"]}
    children = {"type": "array", "items": "shop.Tree"}
    schema = avro_schema("shop.Tree", colour=colour, again="Colour", children=children)
    registry.register("in-value", {"schema": schema})
    reader = Reader(InputSettings(registry={"url": registry.url}))
    [payload] = reader.payloads(batch_of([framed(1, b"\0\2\2" + b"\2\0\0" + b"\0")]))
    leaf = {"colour": "blue", "again": "red", "children": []}
    assert payload.document == {"colour": "red", "again": "blue", "children": [leaf]}


def test_debezium_s_variable_decimal_in_avro(registry):
    rate = json.loads(
        avro_schema("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
    )
    registry.register("in-value", {"schema": avro_schema(rate=rate)})
    assert decode([framed(1, b"\6\4\x04\xd2")], registry={"url": registry.url}).rows == [[1.234]]
