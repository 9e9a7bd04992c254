"""What each command does to a partition's models."""

from quesift.results.outcomes import Outcomes
from quesift.service.commands.messages import Command
from quesift.service.patterns import EVERYTHING, by_name, matcher
from quesift.service.scorer import PartitionScorer


def obey(scorer: PartitionScorer, command: Command) -> tuple[Outcomes, int]:
    """Outcomes that hold the incidents closed, and how many models were meant."""
    outcomes, models = scorer.interrupt(), scorer.models
    named = by_name(outcomes.batch.topic, outcomes.batch.partition, scorer.entities)
    meant = [named[name] for name in filter(matcher([command.entity]), named)]
    if command.action in ("mute", "unmute"):
        end = command.until if command.action == "mute" else 0
        if command.entity == EVERYTHING:
            scorer.mutes.mute_all(end)
        elif meant:
            scorer.mutes.mute(meant, end, live=scorer.entities)
    for entity in meant:
        assert models
        slot = models.entities.slots[entity]
        match command.action:
            case "accept":
                outcomes.incidents += scorer.incidents.close(slot, "accepted")
                models.accept(slot)
            case "reset":
                outcomes.incidents += scorer.incidents.close(slot, "reset")
                models.reset(slot)
            case "mute":
                outcomes.incidents += scorer.incidents.close(slot, "muted")
    return outcomes, len(meant)
