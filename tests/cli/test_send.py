"""accept, mute, unmute and reset, as an operator types them."""

import pytest

from quesift.cli.main import main
from quesift.service.commands.messages import Command
from tests.support.scene import turn_until
from tests.support.steering import HOUR, Steered


def test_the_sender_learns_what_became_of_its_command(kafka, client, tmp_path, capsys):
    scene = Steered(kafka, partitions=2, kafka={"client": client})
    assert scene.quesift(None, tmp_path, "reset", "--all") == 1
    assert f"The command topic {scene.commands} does not exist" in capsys.readouterr().err
    scene.report(150)
    scene.report(250, hosts=["web-3", "cache-1"], partition=1)
    with scene.daemon() as daemon:
        turn_until(daemon, scene.caught_up)
        assert scene.quesift(daemon, tmp_path, "mute", "web-*", "--for", "2h") == 0
        first, second = capsys.readouterr().out.splitlines()
        assert first.startswith("Muted 2 model(s) until 20")
        assert first.endswith(f" UTC, from offset 450 of {scene.topic}[0].")
        assert second.endswith(f" UTC, from offset 500 of {scene.topic}[1].")

        assert scene.quesift(daemon, tmp_path, "accept", "cahce-1") == 1
        assert "matches 'cahce-1'. Did you mean 'cache-1'?" in capsys.readouterr().err

    assert scene.quesift(None, tmp_path, "reset", "db-1", "--wait", "200ms") == 1
    silence = f"No answer for {scene.topic}[0], {scene.topic}[1] within 0.2 s"
    assert silence in capsys.readouterr().err
    mute = scene.journal(Command)[0]
    assert mute.until - mute.sent == 2 * HOUR
    assert len(list(scene.wire.scan(scene.topic))) == 950


def test_a_model_with_no_entity_goes_by_the_name_that_inspect_shows(kafka, tmp_path, capsys):
    scene = Steered(kafka, partitions=2)
    scene.change(input={"entity": None})
    for partition in (0, 1):
        scene.report(150, hosts=["a"], partition=partition)
    name = f"{scene.topic}[1]"
    with scene.daemon() as daemon:
        turn_until(daemon, scene.caught_up)
        assert scene.quesift(daemon, tmp_path, "mute", name, "--for", "1h") == 0
    capsys.readouterr()
    assert scene.quesift(None, tmp_path, "inspect", "--all") == 0
    rows = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[1:]]
    assert dict(rows) == {f"{scene.topic}[0]": "normal", name: "muted"}
    assert scene.quesift(None, tmp_path, "inspect", name) == 0
    assert capsys.readouterr().out.startswith(f"{name}, as of offset 150")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reset"], "one of the arguments ENTITY --all is required"),
        (["reset", ""], "must name an entity"),
        (["accept", "web-1", "--all"], "not allowed with"),
        (["mute", "web-1"], "required: --for"),
        (["mute", "web-1", "--for", "soon"], "such as 90s"),
        (["mute", "web-1", "--for", "400d"], "at most 366d"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_sent(arguments, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert message in capsys.readouterr().err
