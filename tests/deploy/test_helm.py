import json
import re
import tomllib

import kubernetes_validate
import pytest
import yaml

from quesift.cli.arguments import parser
from quesift.settings.load import load_settings
from tests.support.tools import ROOT, run_tool

CHART = ROOT / "deploy/helm"
LEAST = {
    "image": {"repository": "example/quesift"},
    "settings": {"kafka": {"bootstrap_servers": "kafka:9092"}},
}
MOST = yaml.safe_load((ROOT / "tests/deploy/values.yaml").read_text())


def helm(command, values, *arguments, status=0):
    stdin = json.dumps(values)
    return run_tool("helm", command, CHART, "-f-", *arguments, stdin=stdin, status=status)


def render(values, *arguments):
    text = helm("template", values, "--name-template=shop", "--namespace=data", *arguments).stdout
    objects = filter(None, yaml.safe_load_all(text))
    return {o["kind"] + o["metadata"]["name"].removeprefix("shop-quesift"): o for o in objects}


@pytest.fixture(scope="module")
def least():
    return render(LEAST)


@pytest.fixture(scope="module")
def most():
    return render(MOST)


def pod(objects):
    return objects["Deployment"]["spec"]["template"]


def settings_of(objects, folder):
    """Loads the file that the container's own arguments name, out of the volume mounted there."""
    spec = pod(objects)["spec"]
    [container] = spec["containers"]
    config = parser().parse_args(container["args"]).config
    mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
    [volume] = [v for v in spec["volumes"] if v["name"] == mounts[str(config.parent)]]
    assert volume["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    (folder / config.name).write_text(objects["ConfigMap"]["data"][config.name])
    return load_settings(folder / config.name)


@pytest.mark.parametrize("values", [LEAST, MOST], ids=["least", "most"])
def test_the_chart_lints(values):
    assert helm("lint", values, "--strict").stderr == ""


@pytest.mark.parametrize("kubernetes", ["1.27", "1.34"])
def test_objects_match_the_schemas_of_kubernetes(least, most, kubernetes):
    assert set(most) - set(least) == {"ServiceMonitor", "PrometheusRule", "ConfigMap-dashboards"}
    for manifest in (*least.values(), *most.values()):
        if manifest["apiVersion"] != "monitoring.coreos.com/v1":
            kubernetes_validate.validate(manifest, kubernetes, strict=True)


def test_the_product_loads_the_rendered_settings(least, most, tmp_path):
    assert settings_of(least, tmp_path).metrics.listen == "0.0.0.0:9108"
    settings = settings_of(most, tmp_path)
    [container] = pod(most)["spec"]["containers"]
    assert settings.metrics.listen == f"[::]:{container['ports'][0]['containerPort']}"
    assert (settings.metrics.top_entities, settings.log.format) == (5, "json")
    # Helm holds every number as a float.
    assert (settings.detector.window, settings.detector.false_alarm_rate) == (1_000_000, 1e-7)
    assert (settings.input.entity, settings.input.topics[1]) == ("$key", "2024")
    mounted = [mount["mountPath"] for mount in container["volumeMounts"]]
    assert str(settings.kafka.sasl_password_file.parent) in mounted


def test_defaults_are_locked_down_and_probed(least):
    spec = pod(least)["spec"]
    [container] = spec["containers"]
    assert spec["securityContext"]["runAsNonRoot"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert container["image"] == f"example/quesift:{project['version']}"
    paths = [
        container[f"{k}Probe"]["httpGet"]["path"] for k in ("startup", "liveness", "readiness")
    ]
    assert paths == ["/healthz", "/healthz", "/readyz"]


def test_selectors_find_their_objects(most):
    for kind in ("Deployment", "PodDisruptionBudget", "Service", "ServiceMonitor"):
        selector = most[kind]["spec"]["selector"]
        target = most["Service"] if kind == "ServiceMonitor" else pod(most)
        assert selector.get("matchLabels", selector).items() <= target["metadata"]["labels"].items()
    [endpoint] = most["ServiceMonitor"]["spec"]["endpoints"]
    assert endpoint["port"] == most["Service"]["spec"]["ports"][0]["name"]
    assert most["ServiceMonitor"]["metadata"]["labels"]["release"] == "monitoring"


def test_new_settings_roll_the_pods_and_more_replicas_do_not(least):
    assert pod(render(LEAST, "--set=replicas=3")) == pod(least)
    assert pod(render(LEAST, "--set=settings.detector.seed=1")) != pod(least)


def test_rules_watch_this_release_alone(most, tmp_path):
    spec = most["PrometheusRule"]["spec"]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(spec))
    run_tool("promtool", "check", "rules", tmp_path / "rules.yaml")
    rules = {rule["alert"]: rule for group in spec["groups"] for rule in group["rules"]}
    assert "QuesiftDown" in rules
    assert "QuesiftStuckInWarmup" not in rules
    for name, rule in rules.items():
        assert rule["annotations"]["runbook_url"] == f"https://wiki.example/quesift#{name.lower()}"
        series = re.findall(r"\b(?:up|quesift_\w+)\b", rule["expr"])
        assert len(series) == rule["expr"].count('{job="shop-quesift", namespace="data"')


def test_dashboards_are_shipped_unchanged(most):
    files = {f"quesift-{path.name}": path.read_text() for path in CHART.glob("dashboards/*")}
    assert most["ConfigMap-dashboards"]["data"] == files


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("image.repository=", "Set image.repository"),
        ("settings.kafka.bootstrap_servers=", "Set settings.kafka.bootstrap_servers"),
        ("settings.kafka.sasl_password=hunter2", "cannot hold a password"),
        ("settings.input.registry.password=hunter2", "cannot hold a password"),
        ("settings.metrics.listen=127.0.0.1:1", "metrics.port"),
        ("replicaCount=2", "replicaCount"),
        ("prometheusRule.enabled=true,prometheusRule.disabled={Typo}", "Typo"),
    ],
)
def test_a_wrong_value_is_named(change, message):
    error = helm("template", LEAST, "--set", change, status=1).stderr
    assert message in error
    assert "hunter2" not in error


def with_input(text, status=0):
    """Values as YAML text, since JSON would quote everything."""
    values = "image: {repository: q}\nsettings: {kafka: {bootstrap_servers: k:1}, input: {%s}}"
    return run_tool("helm", "template", CHART, "-f-", stdin=values % text, status=status)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("filter: {country: NO}", "filter.country"),
        ("filter: {country: [SE, NO]}", "filter.country"),
        ("filter: {store: 0042}", "filter.store"),
        ("filter: {version: 1.10}", "filter.version"),
        ("filter: {y: a}", "filter"),
        ("exclude: [x, y]", "exclude"),
        ("entity: n", "entity"),
    ],
)
def test_what_helm_may_have_changed_is_refused(text, name):
    error = with_input(text, status=1).stderr
    assert f"settings.input.{name} h" in error
    assert "in quotes" in error


def test_quoted_values_and_real_switches_arrive_as_typed(tmp_path):
    text = """filter: {"y": ["NO", "0042", "true"]}, exclude: ["y", 0], time_of_day: false"""
    objects = {o["kind"]: o for o in yaml.safe_load_all(with_input(text).stdout)}
    settings = settings_of(objects, tmp_path).input
    assert (settings.filter, settings.exclude) == ({"y": ["NO", "0042", "true"]}, ["y", "0"])


def test_the_image_s_compiled_code_reaches_a_writable_volume(least):
    spec = pod(least)["spec"]
    [copier], [container] = spec["initContainers"], spec["containers"]
    [target] = copier["volumeMounts"]
    [mount] = [m for m in container["volumeMounts"] if m["name"] == target["name"]]
    assert f"{mount['mountPath']}/. {target['mountPath']} " in copier["command"][-1]
    assert not mount.get("readOnly")
    assert {variable["name"] for variable in container["env"]} == {"NUMBA_CACHE_DIR", "TMPDIR"}
    for variable in container["env"]:
        assert variable["value"].startswith(mount["mountPath"])
        assert "{name}={value}".format(**variable) in (ROOT / "deploy/Dockerfile").read_text()
    own = [{"name": "TMPDIR", "value": "/scratch"}]
    env = pod(render(LEAST | {"env": own}))["spec"]["containers"][0]["env"]
    assert [variable for variable in env if variable["name"] == "TMPDIR"] == own


def test_no_count_is_set_for_an_autoscaler():
    assert "replicas" not in render(LEAST, "--set=replicas=null")["Deployment"]["spec"]


def test_the_manuals_values_work(tmp_path):
    blocks = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/deploy.md").read_text())
    objects = render(yaml.safe_load("".join(blocks)))
    assert settings_of(objects, tmp_path).kafka.protocol == "SASL_SSL"
    assert "ServiceMonitor" in objects
