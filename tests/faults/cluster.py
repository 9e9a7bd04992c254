"""A broker whose controller is another process, as in production.

With both in one process, a broker that was killed comes back believing for a few seconds that it
still coordinates transactions, and is then told that its partitions have no leader. Kafka 4.4 drops
the commit and abort markers that it had yet to write, which no client can make up for.
"""

from contextlib import contextmanager

from tests.support.kafka import local_kafka, private_broker
from tests.support.replica import eventually


class Cluster:
    def __init__(self, broker, controller):
        self.broker, self._controller = broker, controller
        self.servers = broker.servers

    def restart(self, crash):
        if crash:
            earlier = self._fencings()
            self.broker.kill()
            eventually(lambda: self._fencings() > earlier, "the controller to miss the broker")
        else:
            self.broker.stop()
        self.broker.start()

    def _fencings(self):
        return self._controller.log.read_text().count("Fencing broker")


@contextmanager
def private_cluster(folder):
    host, (ours, theirs) = local_kafka["HOST"], (local_kafka["free_port"]() for _ in range(2))
    quorum = {"controller.quorum.voters": f"2@{host}:{theirs}"}
    controller = {"process.roles": "controller", "listeners": f"CONTROLLER://{host}:{theirs}"}
    broker = {"process.roles": "broker", "listeners": f"PLAINTEXT://{host}:{ours}"}
    with (
        private_broker(
            folder / "controller", properties=quorum | controller | {"node.id": 2}
        ) as one,
        private_broker(folder / "broker", port=ours, properties=quorum | broker) as other,
    ):
        yield Cluster(other, one)
