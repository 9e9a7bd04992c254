import pytest
from pydantic import ValidationError

from quesift.settings.kafka import KafkaSettings

PLAIN = {"sasl_mechanism": "PLAIN", "sasl_username": "u", "sasl_password": "s3cret"}
OAUTH = PLAIN | {"sasl_mechanism": "OAUTHBEARER"}


@pytest.mark.parametrize("given", ["a:1,[::1]:2", " a:1, [::1]:2", ["a:1", "[::1]:2"]])
def test_servers_are_a_list_or_separated_by_commas(given):
    assert KafkaSettings(bootstrap_servers=given).bootstrap_servers == "a:1,[::1]:2"


@pytest.mark.parametrize(
    ("settings", "protocol"),
    [
        ({}, "PLAINTEXT"),
        ({"tls_ca_file": "ca.pem"}, "SSL"),
        (PLAIN, "SASL_SSL"),
        (PLAIN | {"security_protocol": "SASL_PLAINTEXT"}, "SASL_PLAINTEXT"),
    ],
)
def test_a_password_travels_in_the_clear_only_when_that_is_asked_for(settings, protocol):
    assert KafkaSettings(**settings).protocol == protocol


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bootstrap_servers": "kafka"}, "host:port"),
        ({"bootstrap_servers": "a:1,"}, "host:port"),
        ({"bootstrap_servers": "SSL://a:1"}, "host:port"),
        ({"bootstrap_servers": "u:s3cret@a:1"}, "host:port"),
        ({"security_protocol": "PLAINTEXT", "tls_ca_file": "f"}, "tls_ca_file needs"),
        (PLAIN | {"security_protocol": "SSL"}, "sasl_mechanism needs"),
        ({"security_protocol": "SASL_SSL"}, "needs kafka.sasl_mechanism"),
        ({"sasl_password": "s3cret"}, "sasl_password needs kafka.sasl_mechanism"),
        ({"sasl_mechanism": "PLAIN", "sasl_username": "u"}, "QUESIFT_KAFKA__SASL_PASSWORD"),
        (PLAIN | {"sasl_password_file": "f"}, "not both"),
        (PLAIN | {"oauth_token_file": "f"}, "needs kafka.sasl_mechanism OAUTHBEARER"),
        ({"tls_cert_file": "f"}, "needs kafka.tls_key_file"),
        ({"tls_key_file": "f"}, "needs kafka.tls_cert_file"),
        (OAUTH, "oauth_token_file or"),
        (OAUTH | {"oauth_token_url": "http://login.example"}, "https://"),
        (OAUTH | {"oauth_token_url": "https://u:s3cret@login.example"}, "no login"),
        (OAUTH | {"oauth_token_url": "https://login.example/?key=s3cret "}, "no space"),
        ({"delivery": "exactly_once", "broker_version": "2.4"}, "2.5 or later"),
        ({"sasl_mechanism": "AWS_MSK_IAM", "client": "librdkafka"}, "kafka.client kafka-python"),
    ],
)
def test_a_mistake_is_named_without_the_secret(settings, message):
    with pytest.raises(ValidationError, match=message) as refusal:
        KafkaSettings(**settings)
    assert "s3cret" not in str(refusal.value)


def test_a_password_is_not_shown():
    settings = KafkaSettings(**PLAIN)
    assert "s3cret" not in repr(settings) + settings.model_dump_json()
