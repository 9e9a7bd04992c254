"""`quesift save-baseline`: a group's saved models as a file, which serves every partition."""

import logging
from argparse import Namespace
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from quesift.cli.text import say
from quesift.errors import QuesiftError, SettingsError
from quesift.features.choice import some
from quesift.features.layout import Layout
from quesift.features.revision import united
from quesift.records.rejection import quoted
from quesift.service.saved import saved_scorers
from quesift.settings import Settings
from quesift.state.baseline import Baseline, write_baseline
from quesift.state.drafts import replacing
from quesift.transport.connect import connect

log = logging.getLogger(__name__)


def save_baseline(settings: Settings, arguments: Namespace) -> None:
    topic = _topic(settings, arguments.topic)
    with replacing(arguments.file) as draft, TemporaryDirectory() as folder:
        homes = _by_entity(settings, topic, Path(folder))
        if not homes:
            raise QuesiftError(f"The group has no models of {topic} yet. Nothing was saved.")
        layouts = [home.layout for home in dict.fromkeys(homes.values())]
        layout = united(layouts)
        rests = {name: home.rests[name] for name, home in homes.items() if name in home.rests}
        write_baseline(
            draft, settings, layout, [*homes], lambda e: homes[e].state(e, layout), rests
        )
    if unlike := _unlike(layouts):
        log.warning(
            "Partitions differ in their log scale or categories for these, so an entity that moves"
            " may learn them again: %s",
            some([*map(quoted, unlike)]),
        )
    say(f"Saved {len(homes):,} model(s). To use them, set state.baseline to {arguments.file}.")


def _topic(settings: Settings, asked: str | None) -> str:
    topics = settings.input.topics
    if asked in topics or (asked is None and len(topics) == 1):
        return asked or topics[0]
    raise SettingsError(f"A baseline is of one topic. Give --topic, one of {', '.join(topics)}.")


def _by_entity(settings: Settings, topic: str, folder: Path) -> dict[str | None, Baseline]:
    """Each partition goes to a file of its own, so that only one is in memory at a time.

    An entity that has moved before has an old model too, so the one heard last wins.
    """
    homes: dict[str | None, Baseline] = {}
    heard: dict[str | None, int] = {}
    with closing(connect(settings.kafka)) as cluster:
        for saved in saved_scorers(cluster, settings):
            models = saved.scorer.models
            if saved.partition.topic != topic or models is None:
                continue
            path = folder / str(saved.partition.number)
            models.save_baseline(path, saved.scorer.incidents.silences.rests(models.entities.names))
            baseline = Baseline(path, settings)
            for entity, slot in models.entities.slots.items():
                time = models.fleet.describe(slot).time or 0
                if time >= heard.get(entity, time):
                    homes[entity], heard[entity] = baseline, time
    return homes


def _unlike(layouts: list[Layout]) -> list[str]:
    """The features whose columns mean different things in different partitions."""
    forms = {
        (name, form)
        for layout in layouts
        for name, form in (
            *((layout.names[i], scale) for i, scale in layout.logs),
            *((category.path, category) for category in layout.categories),
        )
    }
    return sorted(name for name, count in Counter(name for name, _ in forms).items() if count > 1)
