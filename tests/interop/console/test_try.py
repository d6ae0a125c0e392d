"""Tests of the Try view."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from console.steps import MARKUP, ROUTE_KEY, field, injected, press, route, rows, use_key, verdict


@pytest.fixture
def talker():
    """An OpenAI-compatible agent that streams one word, and a second once `go_on` is set."""
    go_on = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.say({"delta": {"content": "first"}})
            go_on.wait()
            self.say({"delta": {"content": " second"}, "finish_reason": "stop"})
            self.wfile.write(b"data: [DONE]\n\n")

        def say(self, choice):
            self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/v1", go_on=go_on)
        go_on.set()
        server.shutdown()


def spans(page):
    """Waits for the request to end, and returns where each call's bar begins and ends on screen."""
    expect(page.get_by_role("button", name="Stop")).to_be_hidden()
    boxes = [bar.bounding_box() for bar in rows(page, "Timeline").locator(".span").all()]
    return [(box["x"], box["x"] + box["width"]) for box in boxes[1:]]


def test_a_request_is_a_dry_run_unless_told_otherwise(page, router, agent):
    page.goto(router.url)
    field(page, "Request").fill("billing=0.2 support=0.7 sales=0.1")
    press(page, "Route")
    expect(verdict(page)).to_have_text("Goes to support")
    bars = rows(page, "Probabilities")
    expect(bars).to_have_text(["support70%selected", "billing20%", "sales10%"])
    track, fill = (bars.first.locator(part).bounding_box() for part in [".track", ".fill"])
    assert fill["width"] / track["width"] == pytest.approx(0.7, abs=0.01)
    assert agent.calls == []


def test_the_slider_shows_at_once_what_the_router_then_does(page, router, agent, model):
    router.register("picky", agent.url, activation_threshold=0.9)
    page.goto(router.url)
    route(page, "billing=0.9 support=0.4 sales=0.1 picky=0.8", mode="Threshold")
    expect(verdict(page)).to_have_text("Goes to billing")
    expect(rows(page, "Probabilities").nth(1)).to_contain_text("own threshold 90%")
    slider = page.get_by_role("slider")
    slider.fill("0.95")
    expect(verdict(page)).to_have_text("No agent would match")
    slider.fill("0.4")
    expect(verdict(page)).to_have_text("Would go to billing and support")
    assert len(model.calls) == 1
    press(page, "Route")
    expect(verdict(page)).to_have_text("Goes to billing and support")


def test_the_slider_applies_the_routers_limits_for_a_route_key(page, serve, agent):
    agents = [{"name": name, "url": agent.url} for name in ["a", "b", "c", "desk"]]
    agents.append({"name": "own", "url": agent.url, "activation_threshold": 0.5})
    router = serve(
        keys=[{"name": "app", "key": ROUTE_KEY, "role": "route"}],
        agents=agents,
        routers={"few": {"activation_threshold": 0.5, "max_agents": 2, "fallback_agent": "desk"}},
    )
    page.goto(router.url)
    use_key(page, ROUTE_KEY)
    field(page, "Router").select_option("few")
    text = "a=0.3 b=0.6 c=0.2 own=0.4"
    route(page, text)
    expect(verdict(page)).to_have_text("Goes to b")
    for threshold, preview, selected in [
        (0.1, "Would go to a and b", ["a", "b"]),
        (0.35, "Would go to b", ["b"]),
        (0.9, "Would fall back to desk", ["desk"]),
    ]:
        page.get_by_role("slider").fill(str(threshold))
        expect(verdict(page)).to_have_text(preview)
        actual = router.route(text, router="few", activation_threshold=threshold, dry_run=True)
        assert actual["decision"]["selected"] == selected


def test_choice_mode_overrides_the_config_and_shows_none_of_these(page, serve, agent):
    agents = [{"name": name, "url": agent.url} for name in ["a", "b", "desk"]]
    router = serve(agents=agents, routing={"activation_threshold": 0.3, "fallback_agent": "desk"})
    page.goto(router.url)
    route(page, "a=0.6 b=0.4")
    expect(verdict(page)).to_have_text("Goes to a and b")
    expect(page.get_by_role("slider")).to_have_value("0.3")
    route(page, "a=0.6 b=0.4", mode="Choice")
    expect(verdict(page)).to_have_text("Goes to a")
    page.get_by_role("slider").fill("0.7")
    expect(verdict(page)).to_have_text("Would fall back to desk")
    route(page, "a=0.1 b=0.1 none=0.8", mode="Choice")
    expect(verdict(page)).to_have_text("Goes to desk")
    expect(page.get_by_text("so the fallback agent gets the request")).to_be_visible()
    expect(rows(page, "Probabilities").first).to_have_text("none of these80%")


def test_sequential_calls_follow_each_other_and_parallel_ones_overlap(page, serve, start_recorder):
    both = threading.Barrier(2)

    def answer(call):
        if "together" in call.body["input"]:
            both.wait(timeout=30)
        return "done"

    router, url = serve(), start_recorder(answer).url
    router.register("a", url)
    router.register("b", url)
    page.goto(router.url)
    calls = page.get_by_role("region", name="Calls")
    route(page, "a=0.9 b=0.9", "Threshold", "Sequential", dry=False)
    expect(calls).to_contain_text("sequential")
    (_, a_ends), (b_begins, _) = spans(page)
    # No bar is drawn narrower than three pixels.
    assert b_begins >= a_ends - 3
    route(page, "a=0.9 b=0.9 together", "Threshold", "Parallel", dry=False)
    expect(calls).to_contain_text("parallel")
    (_, a_ends), (b_begins, _) = spans(page)
    assert b_begins < a_ends


def test_output_shows_as_it_streams_and_can_be_stopped(page, serve, talker):
    router = serve()
    router.register("talker", talker.url, protocol="openai", model="m")
    page.goto(router.url)
    output = page.get_by_role("article", name="Output of talker")
    route(page, "hello", dry=False)
    expect(output).to_have_text("talkerstreamingfirst")
    press(page, "Stop")
    expect(output).to_have_text("talkercancelledfirst")
    press(page, "Route")
    expect(output).to_have_text("talkerstreamingfirst")
    talker.go_on.set()
    expect(output).to_have_text("talkerokfirst second")


def test_stop_skips_the_later_calls_of_a_sequential_router(page, serve, agent, talker):
    router = serve(routing={"tool_execution_mode": "SEQUENTIAL", "activation_threshold": 0.5})
    router.register("talker", talker.url, protocol="openai", model="m")
    router.register("later", agent.url)
    page.goto(router.url)
    route(page, "talker=0.9 later=0.9", dry=False)
    expect(page.get_by_role("article")).to_have_text(["talkerstreamingfirst", "laterwaiting"])
    press(page, "Stop")
    expect(page.get_by_role("article")).to_have_text(["talkercancelledfirst", "laterskipped"])
    assert agent.calls == []


def test_the_answer_and_stop_are_on_screen_among_many_agents(page, serve, agent, talker):
    router = serve(agents=[{"name": f"n{number}", "url": agent.url} for number in range(11)])
    router.register("talker", talker.url, protocol="openai", model="m")
    page.goto(router.url)
    for width, height in [(1280, 600), (360, 640)]:
        page.set_viewport_size({"width": width, "height": height})
        route(page, "talker=0.9", dry=False)
        expect(page.get_by_role("article")).to_have_text("talkerstreamingfirst")
        expect(page.get_by_role("article")).to_be_in_viewport(ratio=1)
        expect(page.get_by_role("button", name="Stop")).to_be_in_viewport(ratio=1)
        press(page, "Stop")


def test_a_hanging_model_can_be_stopped_after_an_earlier_result(
    page, serve, agent, start_recorder, release
):
    model = start_recorder(lambda _: release.wait())
    router = serve(
        models=[{"kind": "systemone", "url": model.url, "model": "hanging"}],
        agents=[{"name": "a", "url": agent.url}],
    )
    page.goto(router.url)
    route(page, "a single candidate needs no model")
    expect(verdict(page)).to_have_text("Goes to a")
    route(page, "a threshold does", "Threshold")
    press(page, "Stop")
    expect(page.get_by_role("heading", name="Stopped")).to_be_visible()
    expect(verdict(page)).to_have_count(0)


def test_ignored_text_and_warnings_are_shown(page, serve, agent):
    agents = [{"name": name, "url": agent.url} for name in ["refunds", "weather"]]
    router = serve(models=[{"kind": "local"}], agents=agents, routing={"fallback_agent": "gone"})

    def warn_in_last_event(intercepted):
        start, marker, end = intercepted.fetch().text().rpartition('"warnings":[')
        intercepted.fulfill(body=f'{start}{marker}"a late warning",{end}')

    page.route("**/route", warn_in_last_event)
    page.goto(router.url)
    route(page, "I want a refund\n\n> Will it rain tomorrow?\n> It looks cloudy.")
    decision = page.get_by_role("region", name="Decision")
    expect(decision).to_contain_text("The model ignored a quoted message.")
    expect(decision).to_contain_text('the fallback_agent "gone" does not exist')
    expect(decision).to_contain_text("a late warning")


def test_outputs_and_errors_are_shown_as_text_with_every_digit(page, serve, start_recorder):
    replies = {"/text": MARKUP, "/json": {"id": 2**63 + 1}, "/broken": (500, MARKUP)}
    router, url = serve(), start_recorder(lambda call: replies[call.path]).url
    for path in replies:
        router.register(path[1:], url + path)
    page.goto(router.url)
    route(page, f"text=0.9 json=0.9 broken=0.9 {MARKUP}", "Threshold", dry=False)
    expect(page.get_by_role("article")).to_contain_text([MARKUP, str(2**63 + 1), "<img src=x"])
    expect(page.get_by_role("region", name="Calls")).to_contain_text("partial")
    expect(injected(page)).to_have_count(0)
    route(page, "broken=0.9", "Threshold", dry=False)
    expect(page.get_by_role("article")).to_contain_text(["error"])
    route(page, "  ")
    expect(page.get_by_role("alert")).to_contain_text("input")


def test_files_and_warnings_are_shown_as_text_beside_the_output(page, serve, start_recorder):
    message = {"content": "A cat", "audio": {}, "images": [{"image_url": MARKUP}]}
    painter = start_recorder(
        lambda _: {"choices": [{"message": message, "finish_reason": "length"}]}
    )
    router = serve()
    router.register("painter", painter.url, protocol="openai", model="m")
    page.goto(router.url)
    route(page, "hello", dry=False)
    notes = page.get_by_role("article", name="Output of painter").get_by_role("paragraph")
    expect(notes).to_contain_text([f"File: {MARKUP}", "token limit", "left out its audio"])
    expect(injected(page)).to_have_count(0)


def test_switching_the_minimum_on_or_off_previews_what_the_router_then_does(page, router, model):
    page.goto(router.url)
    route(page, "billing=0.3 support=0.1 none=0.6")
    expect(verdict(page)).to_have_text("Goes to billing")
    for minimum in ["0.1", "0.2"]:
        page.get_by_role("slider").fill(minimum)
        expect(verdict(page)).to_have_text("No agent would match")
    expect(rows(page, "Probabilities").first).to_have_text("none of these60%")
    assert len(model.calls) == 2
    press(page, "Route")
    expect(verdict(page)).to_have_text("No agent matches")
    page.get_by_role("slider").fill("0")
    expect(verdict(page)).to_have_text("Would go to billing")
    press(page, "Route")
    expect(verdict(page)).to_have_text("Goes to billing")
