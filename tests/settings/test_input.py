import pytest
from pydantic import ValidationError

from quesift.settings.input import InputSettings


def test_short_spellings():
    settings = InputSettings(features=[0, "a"], log="a", lags=3, filter={"tags": {"host": "h"}})
    assert settings.features == ["0", "a"]
    assert (settings.log, settings.lags) == (["a"], [1, 2, 3])
    assert settings.filter == {"tags.host": ["h"]}


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"features": []}, "at least one path"),
        ({"timezone": "Mars/Olympus"}, "IANA"),
        ({"lags": 10**9}, "at most 64"),
        ({"categories": ["a"], "log": ["a"]}, "no rate or logarithm"),
        ({"registry": {"url": "registry:8081"}}, "starts with http"),
        ({"registry": {"url": "https://me:hunter2@registry"}}, "not the URL"),
        ({"registry": {"password": "hunter2"}}, "username goes with"),
    ],
)
def test_mistakes_are_named_without_secrets(wrong, message):
    with pytest.raises(ValidationError, match=message) as caught:
        InputSettings(**wrong)
    assert "hunter2" not in str(caught.value)


def test_only_what_changes_the_meaning_of_columns_is_shaping():
    plain = InputSettings(features=["a", "b"]).shaping()
    assert plain == InputSettings(features=["b", "a"], copy_fields="c", max_depth=5).shaping()
    assert plain != InputSettings(features=["a", "b"], log="a").shaping()
