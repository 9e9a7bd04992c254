"""What every wrapper of a Kafka library's object shares: settings, and errors put in our terms."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from quesift.settings.kafka import KafkaSettings
from quesift.transport.failures import Failure


class Client(ABC):
    _settings: KafkaSettings

    @abstractmethod
    def _failure(self, error: Exception) -> Failure | None:
        """What the library's error means, or None if it is not the library's."""

    @contextmanager
    def _trying(self, task: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if failure := self._failure(error):
                raise failure.error(self._settings, task) from None
            raise
