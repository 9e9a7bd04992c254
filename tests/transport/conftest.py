from contextlib import ExitStack

import pytest

from tests.support.kafka_secured import secured_broker
from tests.support.transport import Session


@pytest.fixture
def open_session(client):
    """Makes connections with this client. What they open is closed after the test."""
    with ExitStack() as stack:
        yield lambda servers, **settings: Session(
            stack, {"bootstrap_servers": servers, "client": client} | settings
        )


@pytest.fixture
def session(kafka, open_session):
    return open_session(kafka.servers)


@pytest.fixture(scope="session")
def own_broker(tmp_path_factory):
    """A secured broker that tests may also stop, provided that they start it again."""
    with secured_broker(tmp_path_factory.mktemp("secured")) as broker:
        yield broker
