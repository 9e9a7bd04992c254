from quesift.buckets.advice import for_metrics, points_in
from quesift.settings.input import InputSettings
from tests.support.decoding import batch_of
from tests.support.metrics import MONDAY
from tests.support.spans import stage

LINES = [
    f"{series},host=h{host} {fields} {MONDAY + 60 * i}000000000".encode()
    for i in range(6)
    for host in range(4)
    for series, fields in [
        (f"net,interface=veth{host}a", f"bytes_recv={900 * i}i,drop_in={i % 2}i"),
        (f"net,interface=veth{host}b", f"bytes_recv={60 * i}i"),
        ("diskio,name=sda", f"reads={i}i,iops_in_progress=1i"),
        ("disk,path=/", f"used={i}i"),
        ("processes", f"total={200 - i}i"),
    ]
]


def advised(**given):
    settings = InputSettings(**given)
    return for_metrics(points_in(batch_of(LINES), settings), settings)


def test_telegrafs_counters_and_each_hosts_own_interfaces_are_found():
    assert advised() == {
        "entity": "tags.host",
        "bucket": "1m",
        "ignore_tags": ["interface"],
        "counters": ["diskio_reads", "net_bytes_recv"],
    }
    assert advised(**advised()) == {}
    row = stage(**advised()).send(LINES).finish().spans[-1].features
    assert (row["net_bytes_recv"], row["processes_total"]) == (16, 195)
