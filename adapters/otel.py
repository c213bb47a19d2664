"""Decisions as OpenTelemetry spans and metrics. They come from the audit log, so hold no values."""

from __future__ import annotations

from typing import Any

from opentelemetry import metrics, trace

from kraal.runtime.audit import Record
from kraal.wiring import Kraal


def instrument(
    kraal: Kraal,
    tracer_provider: trace.TracerProvider | None = None,
    meter_provider: metrics.MeterProvider | None = None,
) -> None:
    """Each verdict is a span, which lasts until the call ends if the call runs."""
    tracer = trace.get_tracer("kraal", tracer_provider=tracer_provider)
    meter = metrics.get_meter("kraal", meter_provider=meter_provider)
    verdicts = meter.create_counter("kraal.verdicts", "{verdict}", "Verdicts of the gate")
    answers = meter.create_counter("kraal.answers", "{answer}", "Answers to requests for approval")
    durations = meter.create_histogram("kraal.call.duration", "s", "From a verdict to its result")
    running: dict[tuple[str, str], tuple[trace.Span, int]] = {}

    def listen(record: Record) -> None:
        if record.kind not in ("verdict", "answer", "result"):
            return
        body, now = record.body, record.time * 1000
        key = (record.session, body["action"])
        tool = {"gen_ai.tool.name": body["action"].rpartition("#")[0]}
        if earlier := running.pop(key, None):
            span, start = earlier
            if record.kind == "result":
                state = {"kraal.state": body["state"]}
                span.set_attributes(state)
                if body["state"] in ("failed", "unknown"):
                    span.set_status(trace.StatusCode.ERROR)
                durations.record((now - start) / 1e9, tool | state)
            span.end(now)
        if record.kind == "answer":
            answers.add(1, tool | {"kraal.answer": body["answer"]})
        if record.kind == "verdict":
            runs = body["decision"] == "allow" or "ran" in body
            counted = tool | {"kraal.decision": body["decision"], "kraal.ran": runs}
            verdicts.add(1, counted)
            name = f"kraal {tool['gen_ai.tool.name']}"
            span = tracer.start_span(
                name, attributes=counted | _details(record, body), start_time=now
            )
            if runs:
                running[key] = (span, now)
            else:
                span.end(now)

    kraal.store.audit.listeners.append(listen)


def _details(record: Record, body: dict[str, Any]) -> dict[str, Any]:
    """A reason's message is left out, because a custom rule may quote a value in it."""
    reasons = body.get("reasons", ())
    return {
        "kraal.session": record.session,
        "kraal.action": body["action"],
        "kraal.effect": body["effect"],
        "kraal.audit.seq": record.seq,
        "kraal.rules": [reason["rule"] for reason in reasons],
        "kraal.sources": sorted({source for reason in reasons for source in reason["sources"]}),
    }
