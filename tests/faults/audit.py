"""Compares what a group published with what an undisturbed one did."""

import json
from collections import Counter
from itertools import islice

from xxhash import xxh3_64_intdigest

from tests.support.scene import orphans

_EXAMPLES = 5


def _result(message):
    result = json.loads(message.value())
    span = (result["entity"], result["timestamp"]) if "records" in result else ()
    return "results", result["partition"], *(span or [result["offset"]])


def _dead_letter(message):
    headers = dict(message.headers())
    return "rejected", int(headers["quesift.partition"]), int(headers["quesift.offset"])


def _incident(message):
    event = json.loads(message.value())
    return "incidents", event["id"], event["event"]


def published(group):
    """Yields the identity of each message that readers see, and all its content."""
    for topic, identify in {
        "results": _result,
        "rejected": _dead_letter,
        "incidents": _incident,
    }.items():
        for message in group.wire.scan(f"{group.name}.{topic}"):
            yield identify(message), (message.key(), message.value(), message.headers())


def digests(group):
    """The long test's messages would not fit in memory whole."""
    return {identity: _digest(content) for identity, content in published(group)}


def _digest(content):
    return xxh3_64_intdigest(repr(content).encode())


def _fields(identity, content):
    key, value, headers = content
    body = {"value": value} if identity[0] == "rejected" else json.loads(value)
    return body | {"Kafka key": key, "Kafka headers": headers}


def _differences(found, undisturbed):
    """For each message, the fields that differ: (undisturbed, found). None is an absent one."""
    right = {identity: content for identity, content in published(undisturbed) if identity in found}
    for identity, content in found.items():
        due, got = (_fields(identity, c) if c else {} for c in (right.get(identity), content))
        pairs = {name: (due.get(name), got.get(name)) for name in due | got}
        yield identity, {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def compacted_chunks(group):
    """Deletions whose chunk the broker has since removed."""
    deleted, present = set(), set()
    for message in group.wire.scan(f"{group.name}.state", "read_uncommitted"):
        (deleted if message.value() is None else present).add(message.key())
    return len(deleted - present)


def audit(group, undisturbed, expected):
    """Counts. Duplicates are allowed at least once, but each copy must be the same."""
    seen, differing, examples = Counter(), 0, {}
    for identity, content in published(group):
        seen[identity] += 1
        if expected.get(identity) != _digest(content):
            differing += 1
            if len(examples) < _EXAMPLES:
                examples[identity] = content
    missing = expected.keys() - seen.keys()
    examples |= dict.fromkeys(islice(missing, _EXAMPLES))
    sent = sum(1 for _ in group.wire.scan(f"{group.name}.results", "read_uncommitted"))
    logs = "".join(path.read_text() for path in group.folder.glob("*.log"))
    return {
        "faults": group.faults.total(),
        **group.faults,
        **Counter(identity[0] for identity in seen),
        "missing": len(missing),
        "differing": differing,
        "duplicates": seen.total() - len(seen),
        "aborted": sent - sum(n for identity, n in seen.items() if identity[0] == "results"),
        "restores": logs.count("Restored"),
        "rewinds": logs.count("Going back to the last commit"),
        "compacted": compacted_chunks(group),
        "orphans": orphans(group.wire, group.name, group.commits()),
        "examples": dict(_differences(examples, undisturbed)) if examples else {},
    }


def passed(counts, delivery):
    forbidden = ["missing", "differing", "orphans"] + ["duplicates"] * (delivery == "exactly_once")
    return not any(counts[name] for name in forbidden)
