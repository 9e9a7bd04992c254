import json

from quesift.service.publisher import fit_dead_letter, fit_results

REASON = [("quesift.offset", b"7")]


def test_a_dead_letter_gives_up_its_value_then_its_headers_then_its_key():
    own, huge = [("trace", b"1"), ("empty", None)], b"x" * 2000
    assert fit_dead_letter((b"k", b"v", own), REASON, 1000) == (b"k", b"v", own + REASON)

    key, value, headers = fit_dead_letter((b"k", huge, own), REASON, 1000)
    assert (key, headers[:-1], headers[-1][0]) == (b"k", own + REASON, "quesift.truncated")
    assert 900 < len(value) < 950

    key, value, headers = fit_dead_letter((b"k", b"v", [("trace", huge)]), REASON, 1000)
    assert (key, value, headers[:-1]) == (b"k", b"v", REASON)

    assert fit_dead_letter((huge, None, []), REASON, 1000)[:2] == (None, None)


def test_only_a_result_that_does_not_fit_is_cut_and_it_keeps_its_score():
    small = {"score": 1.5, "fields": {"note": "x"}}
    large = {"score": 2.5, "imputed": ["a"], "fields": {"note": "x" * 2000}}
    values = [json.dumps(result).encode() for result in (small, large, small)]
    keys, fitted = fit_results([b"a", b"b", b"c" * 2000], values, 1000)
    assert keys == [b"a", b"b", None]
    assert list(map(json.loads, fitted)) == [
        small,
        {"score": 2.5, "imputed": ["a"], "truncated": ["fields"]},
        small | {"truncated": ["key"]},
    ]
