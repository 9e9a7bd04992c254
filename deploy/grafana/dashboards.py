"""Writes the dashboards with Grafana's Foundation SDK: `python deploy/grafana/dashboards.py`.

They go inside the Helm chart, which can read no file outside itself. Compose mounts them too.
"""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import dashboard, heatmap, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common, units
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode, HeatmapColorScale
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

FOLDER = Path(__file__).parents[1] / "helm" / "dashboards"
SOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
REPLICAS = 'job=~"$job", instance=~"$instance"'
TOPICS = f'{REPLICAS}, topic=~"$topic"'
ENTITY = f'{TOPICS}, entity="$entity"'

Panel = timeseries.Panel | stat.Panel | heatmap.Panel | table.Panel


def rate(counter: str, by: str = "", where: str = TOPICS) -> str:
    return f"sum by ({by}) (rate(quesift_{counter}{{{where}}}[$__rate_interval]))"


def level(gauge: str, how: str = "sum", by: str = "", where: str = TOPICS) -> str:
    return f"{how} by ({by}) (quesift_{gauge}{{{where}}})"


def events(counter: str, where: str = TOPICS) -> str:
    return f"round(sum(increase(quesift_{counter}{{{where}}}[$__range])))"


def quantiles(histogram: str, where: str) -> dict[str, str]:
    buckets = rate(f"{histogram}_bucket", "le", where)
    return {f"p{q}": f"histogram_quantile(0.{q}, {buckets})" for q in (50, 99)}


def query(ref: str, legend: str, expr: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ref).datasource(SOURCE).expr(expr).legend_format(legend)


def graph(
    title: str, about: str, unit: str, lines: dict[str, str], from_zero: bool = True
) -> timeseries.Panel:
    panel = timeseries.Panel().title(title).description(about).unit(unit).span(12).height(8)
    for ref, (legend, expr) in zip("ABCD", lines.items(), strict=False):
        panel.with_target(query(ref, legend, expr).range())
    legend_below = (
        options.VizLegendOptions()
        .show_legend(True)
        .display_mode(common.LegendDisplayMode.LIST)
        .placement(common.LegendPlacement.BOTTOM)
    )
    every_line = (
        options.VizTooltipOptions()
        .mode(common.TooltipDisplayMode.MULTI)
        .sort(common.SortOrder.DESCENDING)
    )
    if from_zero:
        panel.min(0)
    return panel.fill_opacity(10).legend(legend_below).tooltip(every_line)


def number(title: str, about: str, unit: str, expr: str, bad: float | None = None) -> stat.Panel:
    steps = [model.Threshold(color="text")]
    if bad is not None:
        steps = [model.Threshold(color="green"), model.Threshold(bad, "orange")]
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .unit(unit)
        .span(4)
        .height(4)
        .with_target(query("A", title, expr).instant())
        .reduce_options(options.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def score_heatmap() -> heatmap.Panel:
    buckets = query("A", "{{le}}", rate("score_bucket", "le")).format(PromQueryFormat.HEATMAP)
    # A square root, or the few high scores would be too faint to see.
    color = (
        heatmap.HeatmapColorOptions()
        .mode(HeatmapColorMode.OPACITY)
        .fill("dark-orange")
        .scale(HeatmapColorScale.EXPONENTIAL)
        .exponent(0.5)
        .scheme("Oranges")
        .steps(64)
    )
    return (
        heatmap.Panel()
        .title("Scores")
        .description("Records a second by score. A normal record reaches 3 once in a thousand.")
        .unit(units.Number)
        .span(24)
        .height(9)
        .max_data_points(200)
        .with_target(buckets.range())
        .calculate(False)
        .color(color)
        .y_axis(heatmap.YAxisConfig().axis_label("score"))
        .tooltip(heatmap.HeatmapTooltip().mode(common.TooltipDisplayMode.SINGLE))
    )


def incident_table(where: str) -> table.Panel:
    columns = ["entity", "feature", "kind", "state", "topic"]
    rows = query("A", "", level("incident", by=", ".join(columns), where=where))
    arrange = {
        "excludeByName": {"Time": True},
        "indexByName": {name: place for place, name in enumerate([*columns, "Value", "Time"])},
        "renameByName": {"Value": "incidents"},
    }
    why = {
        "title": "Show why",
        "url": "/d/quesift-entity?var-entity=${__data.fields.entity:percentencode}"
        "&${datasource:queryparam}&${__url_time_range}",
    }
    return (
        table.Panel()
        .title("Open incidents by entity and feature")
        .description(
            "The feature is the one most to blame. Entities are named only with"
            " metrics.top_entities. A sent incident has gone straight to Alertmanager. A withheld"
            " one is in a backlog, and pages nobody."
        )
        .unit(units.Short)
        .span(24)
        .height(6)
        .with_target(rows.instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig("organize", options=arrange))
        .override_by_name("entity", [model.DynamicConfigValue("links", [why])])
    )


def style(**properties: object) -> list[model.DynamicConfigValue]:
    return [
        model.DynamicConfigValue(name.replace("_", "."), value)
        for name, value in properties.items()
    ]


def entity() -> list[Panel]:
    feature = f'{ENTITY}, feature=~"$feature"'
    lines = {
        name: level(f"feature_{name}", "max", where=feature)
        for name in ("value", "expected", "low", "high")
    }
    blue, orange = ({"mode": "fixed", "fixedColor": color} for color in ("blue", "orange"))
    dashes = {"fill": "dash", "dash": [10, 10]}
    band = style(color=blue, custom_lineWidth=0, custom_fillOpacity=20, custom_fillBelowTo="low")
    return [
        incident_table(ENTITY),
        graph(
            "Score",
            "Of the entity's latest record. A normal record reaches 3 once in a thousand.",
            units.Number,
            {"score": level("entity_score", "max", where=ENTITY)},
        )
        .span(24)
        .no_value("Choose an entity. To have any, set metrics.top_entities"),
        graph(
            "$feature",
            "The latest value, what was expected, and the normal range as a band.",
            units.Short,
            lines,
            from_zero=False,
        )
        .span(24)
        .repeat("feature")
        .repeat_direction("h")
        .max_per_row(2)
        .fill_opacity(0)
        .override_by_name("value", style(color=orange, custom_lineWidth=2))
        .override_by_name("expected", style(color=blue, custom_lineStyle=dashes))
        .override_by_name("low", style(color=blue, custom_lineWidth=0))
        .override_by_name("high", band),
    ]


def scores() -> list[Panel]:
    scored = f'{TOPICS}, status="scored"'
    return [
        number(
            "Scored",
            "Records a second that get a score.",
            units.RecordsPerSecond,
            rate("records_total", where=scored),
        ),
        number(
            "Anomalies",
            "Records flagged in the time range.",
            units.Short,
            events("anomalies_total"),
        ),
        number(
            "Open incidents",
            "Entities that are in trouble or silent.",
            units.Short,
            level("open_incidents"),
            bad=1,
        ),
        number(
            "Foreign traffic",
            "The largest share of any model's recent records in a regime that it does not know.",
            units.PercentUnit,
            level("foreign_ratio", "max"),
            bad=0.1,
        ),
        number(
            "Adoptions",
            "Lasting changes that became the new normal in the time range. Their flags stopped.",
            units.Short,
            events("adoptions_total"),
            bad=1,
        ),
        number(
            "Models in warm-up",
            "These give no scores yet.",
            units.Short,
            level("warming_models"),
        ),
        incident_table(TOPICS),
        score_heatmap(),
        graph(
            "Anomaly rate",
            "The share of scored records that are flagged. Clean traffic stays near the set rate.",
            units.PercentUnit,
            {
                "{{topic}}": f"{rate('anomalies_total', 'topic')} / "
                f"({rate('records_total', 'topic', scored)} > 0)",
                "configured": level("false_alarm_ratio", "max", where=REPLICAS),
            },
        ),
        graph(
            "Open incidents over time",
            "Anomalies and silences together.",
            units.Short,
            {"{{topic}}": level("open_incidents", by="topic")},
        ),
        graph(
            "Features most blamed",
            "Anomalies of about the last five minutes, by the feature most to blame.",
            units.Short,
            {"{{feature}}": level("recent_feature_anomalies", by="feature")},
        ).no_value("No recent anomalies"),
        graph(
            "Most anomalous entities",
            "Anomalies of about the last five minutes, by entity. Needs metrics.top_entities.",
            units.Short,
            {"{{entity}}": level("recent_entity_anomalies", by="entity")},
        ).no_value("No recent anomalies, or metrics.top_entities is 0"),
        graph(
            "Regimes",
            "The most means on any model's SIFT list, the normal one included.",
            units.Short,
            {"{{topic}}": level("regimes", "max", "topic")},
        ),
        graph(
            "Share of foreign traffic",
            "Above 50%, an incident is most of some model's traffic.",
            units.PercentUnit,
            {"{{topic}}": level("foreign_ratio", "max", "topic")},
        ).max(1),
    ]


def health() -> list[Panel]:
    def each_replica(gauge: str) -> str:
        return level(gauge, by="instance", where=REPLICAS)

    return [
        number(
            "Ready replicas",
            "Replicas that are connected and free to score.",
            units.Short,
            level("ready", where=REPLICAS),
        ),
        number("Read", "Records a second.", units.RecordsPerSecond, rate("records_total")),
        number(
            "Lag", "Records in Kafka that are yet to be read.", units.Short, level("lag_records")
        ),
        number(
            "Oldest checkpoint",
            "Time since the slowest replica committed. It grows while there is nothing to commit.",
            units.Seconds,
            f"time() - min(quesift_last_checkpoint_timestamp_seconds{{{REPLICAS}}} > 0)",
        ),
        number(
            "Rejected",
            "Records sent to the dead-letter topic in the time range.",
            units.Short,
            events("rejections_total"),
            bad=1,
        ),
        number("Models", "One for each partition and entity.", units.Short, level("models")),
        graph(
            "Records by outcome",
            "Every record has exactly one outcome.",
            units.RecordsPerSecond,
            {"{{status}}": rate("records_total", "status")},
        ),
        graph(
            "Rejected and imputed records",
            "Rejections by reason, and records scored with a missing value filled in.",
            units.RecordsPerSecond,
            {
                "{{reason}}": f"{rate('rejections_total', 'reason')} > 0",
                "imputed": rate("imputed_records_total"),
            },
        ),
        graph(
            "Lag by partition",
            "Records in Kafka that are yet to be read.",
            units.Short,
            {"{{topic}}[{{partition}}]": level("lag_records", "max", "topic, partition")},
        ),
        graph(
            "Delay",
            "From an input's Kafka timestamp until its result goes to the producer.",
            units.Seconds,
            quantiles("delay_seconds", TOPICS),
        ),
        graph(
            "Warm-up and window fill",
            "The partition that is least far along, for each topic.",
            units.PercentUnit,
            {
                "{{topic}} warm-up": level("warmup_ratio", "min", "topic"),
                "{{topic}} window": level("window_fill_ratio", "min", "topic"),
            },
        ).max(1),
        graph(
            "At the cap on entities",
            "Either line above zero means that input.max_entities is reached.",
            units.OpsPerSecond,
            {
                "models evicted": rate("evictions_total"),
                "records with no model": rate("unmodelled_records_total"),
            },
        ),
        graph(
            "Refit time",
            "How long one refit of one model takes.",
            units.Seconds,
            quantiles("refit_duration_seconds", REPLICAS),
        ),
        graph(
            "Checkpoint time",
            "How long it takes to confirm deliveries, save state and commit.",
            units.Seconds,
            quantiles("checkpoint_duration_seconds", REPLICAS),
        ),
        graph(
            "Faults",
            "All are zero in calm running. The log gives the cause of each.",
            units.OpsPerSecond,
            {
                "failed checkpoints": rate("checkpoint_failures_total", where=REPLICAS),
                "failed refits": rate("refit_failures_total"),
                "offset resets": rate("offset_resets_total"),
                "discarded state": rate("state_discards_total"),
            },
        ),
        graph(
            "State written",
            "Traffic to the state topic.",
            units.BytesPerSecondIEC,
            {"{{instance}}": rate("state_written_bytes_total", "instance", REPLICAS)},
        ),
        graph(
            "Memory",
            "Each replica's resident memory, and the part of it that models hold.",
            units.BytesIEC,
            {
                "{{instance}} resident": each_replica("process_resident_memory_bytes"),
                "{{instance}} models": each_replica("model_memory_bytes"),
            },
        ),
        graph(
            "CPU",
            "Scoring uses one core. Near 100%, add replicas.",
            units.PercentUnit,
            {"{{instance}}": rate("process_cpu_seconds_total", "instance", REPLICAS)},
        ),
    ]


def variable(label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def any_of(choice: dashboard.QueryVariable) -> dashboard.QueryVariable:
    return (
        choice.multi(True)
        .include_all(True)
        .all_value(".+")
        .current(model.VariableOption(text=["All"], value=["$__all"]))
    )


def frame(name: str, about: str) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("quesift").type(model.DashboardLinkType.DASHBOARDS)
    return (
        dashboard.Dashboard(f"quesift / {name.capitalize()}")
        .uid(f"quesift-{name}")
        .description(about)
        .tags(["quesift"])
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["quesift"]).include_vars(True).keep_time(True))
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        .with_variable(any_of(variable("job", "quesift_build_info")))
        .with_variable(any_of(variable("instance", 'quesift_build_info{job=~"$job"}')))
        .with_variable(any_of(variable("topic", f"quesift_records_total{{{REPLICAS}}}")))
    )


def entity_frame() -> dashboard.Dashboard:
    named = f'{{__name__=~"quesift_entity_score|quesift_incident", {TOPICS}}}'
    incidents = (
        dashboard.AnnotationQuery()
        .name("Incidents")
        .datasource(SOURCE)
        .icon_color("red")
        .expr(level("incident", "max", "kind, feature", ENTITY))
        .title_format("{{kind}}")
        .text_format("{{feature}}")
    )
    return (
        frame("entity", "Why one entity is in trouble.")
        .time("now-6h", "now")
        .annotation(incidents)
        .with_variable(variable("entity", named))
        .with_variable(any_of(variable("feature", f"quesift_feature_value{{{ENTITY}}}")))
    )


def render(board: dashboard.Dashboard, panels: list[Panel]) -> str:
    for position, panel in enumerate(panels, 1):
        board.with_panel(panel.id(position).datasource(SOURCE))
    built = board.build()
    # The SDK would tuck these away in a menu.
    for control in [*built.links, *(built.annotations.list_val or ())]:
        control.placement = None
    return json.dumps(built, cls=JSONEncoder, indent=1).replace(" by () ", "") + "\n"


def dashboards() -> dict[str, str]:
    """The text of each file, by name."""
    return {
        "scores.json": render(frame("scores", "What quesift finds in the traffic."), scores()),
        "entity.json": render(entity_frame(), entity()),
        "health.json": render(frame("health", "How the quesift daemon is doing."), health()),
    }


if __name__ == "__main__":
    for file, text in dashboards().items():
        (FOLDER / file).write_text(text)
