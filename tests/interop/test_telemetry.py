"""Checks metrics with Prometheus's own parser, and traces with OpenTelemetry's own types."""

import re
import socket

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from harness import installs

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
HEADERS = {"traceparent": f"00-{TRACE}-{CALLER}-01", "tracestate": "a=b", "x-request-id": "job-17"}


@pytest.fixture
def agents(start_recorder):
    return start_recorder(lambda call: (503, "private") if "broken" in call.path else "private")


@pytest.fixture
def start(start_router, start_recorder, agents):
    """Starts a router that sends every input but "down" to a working agent and a broken one."""

    def agree(call):
        if "down" in str(call.body["state"]):
            return 400, {"error": "private"}
        answers = {id: {"type": "noul", "noul": 0.9} for id in call.body["questions"]}
        return {"answers": answers, "usage": {"input_tokens": 10, "output_tokens": 2}}

    return lambda **env: start_router(
        env=env,
        models=[{"kind": "systemone", "url": start_recorder(agree).url, "model": "m"}],
        routing={"activation_threshold": 0.5, "fallback_agent": "desk"},
        breaker={"failures": 2, "cooldown_ms": 3_600_000},
        agents=[
            {"name": name, "url": f"{agents.url}/{name}?private", "headers": {"k": "private"}}
            for name in ("fine", "broken", "desk")
        ],
    )


def families(router):
    return list(text_string_to_metric_families(router.http.get("/metrics").text))


def series(router):
    """Returns each sample's value, keyed by its name and its label values in label name order."""
    samples = [sample for family in families(router) for sample in family.samples]
    return {
        (sample.name.removeprefix("router_"), *(v for _, v in sorted(sample.labels.items()))): (
            sample.value
        )
        for sample in samples
    }


def exported(router, collector):
    """Stops the router, which flushes its last spans, and returns the service name and spans."""
    router.process.popen.terminate()
    assert router.process.popen.wait() == 0
    assert {call.path for call in collector.calls} == {"/v1/traces"}
    assert not any(b"private" in call.raw for call in collector.calls)
    exports = [ExportTraceServiceRequest.FromString(call.raw) for call in collector.calls]
    groups = [group for export in exports for group in export.resource_spans]
    spans = [span for group in groups for scope in group.scope_spans for span in scope.spans]
    return attributes(groups[0].resource)["service.name"], spans


def attributes(of):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in of.attributes}


def test_the_metrics_count_what_happened(start):
    router = start()
    for text in ["hi", "hi", "down"]:
        router.route(text)
    router.http.post("/route", json={})
    expected = {
        ("requests_total", "/route", "200"): 3,
        ("requests_total", "/route", "422"): 1,
        ("request_duration_seconds_count", "/route"): 4,
        ("decisions_total", "", "m", "model"): 2,
        ("decisions_total", "decision_failed", "", "fallback"): 1,
        ("decision_duration_seconds_count", "m"): 2,
        ("agent_results_total", "fine", "ok"): 2,
        ("agent_results_total", "broken", "error"): 2,
        ("agent_duration_seconds_bucket", "desk", "+Inf"): 1,
        ("model_calls_total", "m", "answered"): 1,
        ("model_calls_total", "m", "failed"): 1,
        ("model_tokens_total", "input", "m"): 10,
        ("model_tokens_total", "output", "m"): 2,
        ("cache_lookups_total", "m", "hit"): 1,
        ("cache_lookups_total", "m", "miss"): 2,
        ("model_breaker_open", "m"): 0,
        ("agent_breaker_open", "broken"): 1,
        ("agents",): 3,
        ("in_flight",): 0,
        ("store_up",): 1,
    }
    found = series(router)
    assert {key: found.get(key) for key in expected} == expected

    manual = (installs.ROOT / "docs/operating.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"^\| `(router_\w+?)(?:_total)?` \|", manual, re.MULTILINE))
    # These exist only once a model has learned, which `tests/api/learning` covers.
    gauges = ["local_share", "agreement", "sample_size", "threshold"]
    learning = {f"router_learning_{name}" for name in gauges}
    assert documented == {family.name for family in families(router)} | learning


def test_neither_callers_nor_agents_that_come_and_go_add_unbounded_series(start, agents):
    router = start()
    for n in range(20):
        router.http.request(f"VERB{n}", f"/agents/private{n}")
        router.http.get(f"/private{n}")
        router.http.post("/route", json={"input": "hi", "agent": f"private{n}"})
    assert "private" not in router.http.get("/metrics").text

    names = [f"é {n}" for n in range(520)]
    router.http.post("/agents", json=[{"name": name, "url": agents.url} for name in names])
    for first in range(0, len(names), 52):
        router.route("hi", agents=names[first : first + 52])
    found = series(router)
    assert sum(key[0] == "agent_results_total" for key in found) == 501
    assert found["agent_results_total", "(other)", "ok"] == 20


@pytest.mark.parametrize(
    "fields",
    [
        {"tool_execution_mode": "SEQUENTIAL"},
        {"tool_execution_mode": "PARALLEL"},
        {"tool_execution_mode": "PARALLEL_SUBSCRIBE"},
        {"stream": True},
    ],
    ids=str,
)
def test_a_request_is_one_trace_from_the_caller_to_each_agent(
    start, start_recorder, agents, fields
):
    collector = start_recorder(lambda _: b"")
    # Traces must not depend on how much is logged.
    router = start(
        OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, RUST_LOG="error,decision_router::cli=info"
    )
    router.http.post("/route", json={"input": "private", **fields}, headers=HEADERS)
    router.http.get("/readyz")
    service, spans = exported(router, collector)

    assert service == "decision-router"
    names = sorted(span.name for span in spans)
    assert names == ["POST /route", "agent", "agent", "decide m", "decision"]
    assert {span.trace_id.hex() for span in spans} == {TRACE}
    named = {attributes(span).get("agent", span.name): span for span in spans}
    assert named.pop("decide m").parent_span_id == named["decision"].span_id
    request = named.pop("POST /route")
    assert (request.parent_span_id.hex(), request.kind) == (CALLER, Span.SPAN_KIND_SERVER)
    assert attributes(request)["request_id"] == "job-17"
    assert attributes(request)["http.response.status_code"] == 200
    assert {span.parent_span_id for span in named.values()} == {request.span_id}
    assert attributes(named["decision"]).items() >= {("model", "m"), ("reason", "model")}
    failed = [name for name, span in named.items() if span.status.code == Status.STATUS_CODE_ERROR]
    assert failed == ["broken"]
    assert [attributes(named[name])["status"] for name in ("fine", "broken")] == ["ok", "error"]
    assert attributes(named["broken"])["error.type"] == "agent_error"
    assert "error.type" not in attributes(named["fine"])
    assert attributes(named["fine"]).items() >= {
        ("gen_ai.operation.name", "invoke_agent"),
        ("gen_ai.agent.name", "fine"),
        ("gen_ai.provider.name", "http"),
    }
    assert len(agents.calls) == 2
    for call in agents.calls:
        span = named[call.path.removesuffix("?private").lstrip("/")]
        sent = {name: call.headers[name] for name in HEADERS}
        assert sent == HEADERS | {"traceparent": f"00-{TRACE}-{span.span_id.hex()}-01"}


def test_the_standard_variables_are_obeyed(start, start_recorder, agents):
    collector = start_recorder(lambda _: b"")
    router = start(
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{collector.url}/v1/traces",
        OTEL_EXPORTER_OTLP_HEADERS="x-team=routing",
        OTEL_SERVICE_NAME="front-door",
        OTEL_TRACES_SAMPLER="parentbased_always_off",
    )
    router.route("hi", agent="fine")
    assert agents.calls[0].headers["traceparent"].endswith("-00")
    router.http.post("/route", json={"input": "hi"}, headers=HEADERS)
    service, spans = exported(router, collector)
    assert service == "front-door"
    assert collector.calls[0].headers["x-team"] == "routing"
    assert {span.trace_id.hex() for span in spans} == {TRACE}


def test_the_request_span_follows_the_http_conventions(start, start_recorder):
    collector = start_recorder(lambda _: b"")
    router = start(
        OTEL_EXPORTER_OTLP_ENDPOINT=collector.url,
        OTEL_RESOURCE_ATTRIBUTES="service.name=named-by-attribute",
    )
    router.http.post("/route?private", json={"input": "hi", "agent": "broken"})
    router.http.get("/agents/fine")
    router.http.get("/conversations/private")
    router.http.request("PURGE", "/nowhere")
    service, spans = exported(router, collector)

    assert service == "named-by-attribute"
    served = {s.name: attributes(s) for s in spans if s.kind == Span.SPAN_KIND_SERVER}
    assert {found["url.scheme"] for found in served.values()} == {"http"}
    assert {found["network.protocol.version"] for found in served.values()} == {"1.1"}
    keys = ["http.request.method", "http.route", "url.path", "error.type"]
    assert {name: [found.get(key) for key in keys] for name, found in served.items()} == {
        "POST /route": ["POST", "/route", "/route", "agents_failed"],
        "GET /agents/{name}": ["GET", "/agents/{name}", "/agents/fine", None],
        "GET /conversations/{id}": ["GET", "/conversations/{id}", "/conversations/REDACTED", None],
        "HTTP": ["_OTHER", None, "/nowhere", None],
    }
    assert served["HTTP"]["http.request.method_original"] == "PURGE"


@pytest.mark.parametrize(
    ("name", "value", "media_type", "warns"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "HTTP/protobuf", "x-protobuf", False),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "Http/JSON", "json", False),
        ("OTEL_TRACES_EXPORTER", "OTLP", "x-protobuf", False),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "x-protobuf", True),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip", "x-protobuf", True),
        ("OTEL_TRACES_EXPORTER", "zipkin", "x-protobuf", True),
        ("OTEL_TRACES_SAMPLER", "xray", "x-protobuf", True),
        ("OTEL_TRACES_SAMPLER_ARG", "half", "x-protobuf", True),
        ("OTEL_SDK_DISABLED", "yes", "x-protobuf", True),
    ],
)
def test_values_match_in_any_case_and_a_bad_one_is_ignored_with_a_warning(
    start, start_recorder, name, value, media_type, warns
):
    collector = start_recorder(lambda _: b"")
    router = start(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, **{name: value})
    router.route("hi", agent="fine")
    router.process.popen.terminate()
    assert router.process.popen.wait() == 0
    assert collector.calls[0].headers["content-type"] == f"application/{media_type}"
    assert (f"{name} is ignored" in router.process.log) == warns
    assert "private" not in router.process.log


@pytest.mark.parametrize(
    ("name", "value", "warns"),
    [
        ("OTEL_TRACES_SAMPLER", "Always_Off", False),
        ("OTEL_TRACES_EXPORTER", "NONE", False),
        ("OTEL_SDK_DISABLED", "True", False),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "private", True),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://127.0.0.1:0/a private", True),
    ],
)
def test_nothing_is_exported_when_that_is_turned_off_or_the_endpoint_is_invalid(
    start, start_recorder, name, value, warns
):
    collector = start_recorder(lambda _: b"")
    router = start(OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, **{name: value})
    router.route("hi", agent="fine")
    router.process.popen.terminate()
    assert router.process.popen.wait() == 0
    assert not collector.calls
    assert ("traces are not exported" in router.process.log) == warns
    assert "private" not in router.process.log


def test_a_collector_that_is_down_harms_no_request(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1/traces?key=private"
        router = start(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=url, OTEL_BSP_SCHEDULE_DELAY="10")
        router.route("hi", agent="fine")
        router.process.wait_for("spans cannot be exported")
        router.route("hi", agent="fine")
        router.process.popen.terminate()
        assert router.process.popen.wait() == 0
    assert router.process.log.count("spans cannot be exported") == 1
    assert "private" not in router.process.log


def test_without_an_exporter_the_callers_trace_is_passed_on_as_it_came(start, agents):
    router = start()
    reply = router.http.post("/route", json={"input": "hi", "agent": "fine"}, headers=HEADERS)
    assert {name: agents.calls[0].headers[name] for name in HEADERS} == HEADERS
    assert reply.headers["x-request-id"] == "job-17"

    reply = router.http.post("/route", json={"input": "hi", "agent": "fine"})
    assert agents.calls[1].headers["x-request-id"] == reply.json()["id"]
    assert reply.headers["x-request-id"] == reply.json()["id"]
