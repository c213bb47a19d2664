from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from kraal.adapters.otel import instrument
from tests.runtime.world import World


async def test_decisions_go_out_under_the_callers_span_without_values(tmp_path):
    world = World(tmp_path, tmp_path / "state")
    world.rego('deny contains input.args.text if input.tool == "save"')
    exporter, reader, traces = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    traces.add_span_processor(SimpleSpanProcessor(exporter))
    with world.kraal(True) as kraal, traces.get_tracer("app").start_as_current_span("turn") as turn:
        instrument(kraal, traces, MeterProvider([reader]))
        plan = "t = read_note()\nsend_email([t], read_secret())\nsave(t)"
        assert (await kraal.session().arun_plan(plan)).status == "denied"

    *spans, _ = exporter.get_finished_spans()
    told = [
        (s.name, s.attributes["kraal.decision"], s.attributes.get("kraal.state")) for s in spans
    ]
    assert told == [
        ("kraal read_note", "allow", "done"),
        ("kraal read_secret", "allow", "done"),
        ("kraal send_email", "ask", None),
        ("kraal send_email", "ask", "done"),
        ("kraal save", "deny", None),
    ]
    assert {span.parent.span_id for span in spans} == {turn.get_span_context().span_id}
    assert "untrusted-argument" in spans[2].attributes["kraal.rules"]
    data = reader.get_metrics_data()
    found = {m.name: m.data.data_points for m in data.resource_metrics[0].scope_metrics[0].metrics}
    assert sum(point.value for point in found["kraal.verdicts"]) == 5
    assert sum(point.count for point in found["kraal.call.duration"]) == 3
    assert [point.attributes["kraal.answer"] for point in found["kraal.answers"]] == ["approved"]
    everything = data.to_json() + "".join(span.to_json() for span in spans)
    assert "mallory" not in everything and "hunter2" not in everything
