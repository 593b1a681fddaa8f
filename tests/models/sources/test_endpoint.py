import base64
import io
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from mock_endpoint import fails, says, serving
from PIL import Image

import interp
from interp.cache.stores import RecordStore
from interp.compute.inputs import Inputs
from interp.core.digests import digest
from interp.models.sources.endpoint import model as endpoint

KEY = "sk-not-a-real-key-123"


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(endpoint, "RETRIES", 2)


def test_frames_go_as_images_and_nothing_is_paid_for_twice(clips):
    with serving(lambda _: says("red", reasoning_content="hmm")) as (url, requests):
        answers = interp.ask(interp.load(f"m@{url}", frames=3), clips[:1], regimes=["standard", "guided"])
        interp.ask(interp.load(f"m@{url}", frames=3), clips[:1], regimes=["guided"])
    assert len(requests) == 2 and requests[0]["key"] == f"Bearer {KEY}"
    assert answers[["response", "reasoning", "finish"]].values.tolist() == [["red", "hmm", "stop"]] * 2
    sent = [part["image_url"]["url"].partition(",")[2] for part in requests[0]["messages"][0]["content"][:-1]]
    images = [np.asarray(Image.open(io.BytesIO(base64.b64decode(text)))) for text in sent]
    np.testing.assert_array_equal(images, clips[0].video.sample(3).pixels)


@pytest.mark.parametrize("trouble", ["429", "500", "time-out", "parameter"])
def test_passing_trouble_is_retried(clips, monkeypatch, trouble):
    monkeypatch.setattr(endpoint, "TIMEOUT_SECONDS", 2.0)
    times, released = [], threading.Event()

    def respond(request):
        times.append(time.monotonic())
        if len(times) > 1:
            return says("red")
        if trouble == "time-out":
            released.wait(30)
        return {"429": fails(429, wait_ms=900), "parameter": fails(400, "use max_completion_tokens")}.get(
            trouble, fails(500)
        )

    with serving(respond) as (url, requests):
        assert interp.ask(interp.load(f"m@{url}"), clips[:1]).response.item() == "red"
        released.set()
    assert len(requests) == 2 and ("max_completion_tokens" in requests[1]) == (trouble == "parameter")
    assert trouble != "429" or times[1] - times[0] >= 0.9, "Retry-After was not honoured"


def test_failures_are_missing_and_retried_while_empty_responses_are_flagged(clips):
    script = iter([says(None), says("It lands", "length"), (200, {"choices": []}, {}), says("I don't know")])
    with serving(lambda _: next(script)) as (url, requests):
        model = interp.load(f"m@{url}", batch_size=1)
        with pytest.warns(interp.InterpWarning, match="no reply for 1 of 3"):
            verdicts = interp.judge(interp.ask(model, clips[[1, 5, 9]]))
        assert verdicts.flag.tolist() == ["empty", "cut_off", ""]
        assert verdicts.abstained.fillna(True).tolist() == [False, False, True] and verdicts.abstained.isna()[2]
        assert interp.judge(interp.ask(model, clips[[1, 5, 9]])).abstained[2] and len(requests) == 4


def questions(count):
    return interp.ClipSet([interp.Clip(str(number), question=f"Is {number} red?") for number in range(count)])


NO_ANSWERS = [
    *(
        says("It is", reason)
        for reason in ("error", "abort", "content_filter", "tool_calls", "function_call", "", None)
    ),
    says(None, tool_calls=[{"id": "1"}]),
    says(None, "error", refusal="No."),
    says(7),
    says({"answer": "red"}),
    says([{"type": "text", "text": None}]),
    (200, says("It is")[1] | {"error": {"message": "overloaded"}}, {}),
    (200, {"choices": [says("It is")[1]["choices"][0] | {"error": {"code": 502}}]}, {}),
    *((200, body, {}) for body in (b"", b"<html>", b"\xff\xfe", b'{"choices": [', b"[" * 10**5, None, [], "red")),
    *((200, {"choices": each}, {}) for each in (None, "red", {"a": 1}, [None], ["red"], [{"message": "red"}])),
    (200, {"choices": [{"finish_reason": "stop", "message": {}}]}, {}),
]


def test_only_a_finished_response_counts_and_the_others_are_asked_again():
    count = len(NO_ANSWERS)

    def respond(request):
        number = int(request["text"].split()[1])
        return NO_ANSWERS[number] if number < count and len(requests) <= count + 1 else says("red")

    with serving(respond) as (url, requests):
        model = interp.load(f"m@{url}", batch_size=count + 1)
        with pytest.warns(interp.InterpWarning, match=f"no reply for {count} of"):
            first = interp.ask(model, questions(count + 1))
        second = interp.ask(model, questions(count + 1))
    assert first[["response", "finish"]].values.tolist() == [["", "failed"]] * count + [["red", "stop"]]
    assert set(second.response) == {"red"} and len(requests) == 2 * count + 1


def test_every_form_of_an_answer_is_read_and_kept():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hmm"}]}
    cases = [
        (says([{"type": "text", "text": "It is "}, {"type": "text", "text": "red"}]), ["It is red", "", "stop"]),
        (says([thinking, {"type": "image_url"}, {"type": "text", "text": "red"}]), ["red", "hmm", "stop"]),
        (says("red", "eos", reasoning="hmm", refusal=None), ["red", "hmm", "stop"]),
        (says("It", "model_length"), ["It", "", "length"]),
        (says(None, "length", reasoning_content="hmm"), ["", "hmm", "length"]),
        (says("red \ud83d"), ["red \ufffd", "", "stop"]),
        (says(None, refusal="I can't help."), ["I can't help.", "", "refused"]),
        (says([{"type": "refusal", "refusal": "No."}]), ["No.", "", "refused"]),
    ]
    with serving(lambda request: cases[int(request["text"].split()[1])][0]) as (url, requests):
        for _ in range(2):
            answers = interp.ask(interp.load(f"m@{url}"), questions(len(cases)))
            assert answers[["response", "reasoning", "finish"]].values.tolist() == [row for _, row in cases]
    assert len(requests) == len(cases)


@pytest.mark.parametrize("blocked", [says("", "content_filter"), fails(400, "content_filter")])
def test_filtered_clips_stop_no_run_unless_nothing_is_ever_answered(blocked):
    with serving(lambda request: says("red") if "Is 4 " in request["text"] else blocked) as (url, requests):
        for _ in range(2):
            with pytest.warns(interp.InterpWarning, match="no reply for 4 of 5.*content_filter"):
                interp.ask(interp.load(f"m@{url}", batch_size=1), questions(5))
        assert len(requests) == 5 + 4
        with pytest.raises(interp.InterpError, match="content_filter"):
            interp.ask(interp.load(f"n@{url}"), questions(50)[5:])
        assert len(requests) == 9 + 32


def test_what_version_1_stored_is_not_served_and_can_still_be_pruned(cli, cache):
    with serving(lambda _: says("red")) as (url, _):
        model = interp.load(f"m@{url}")
        scope = {"weights": digest(["m", url]), "dtype": "remote", "resolution": None}
        scope |= {"max_new_tokens": 256, "temperature": 0.0, "entropy": None}
        store = RecordStore(cache, "answers", scope, {"model": f"m@{url}"})
        with store:
            store.add(Inputs(model, cache).requests(questions(1), "standard")[0].key, ["It i", "stop", "", "", None])
        assert interp.ask(model, questions(1)).response.item() == "red"
    assert cli("cache", "ls")[1].count("answers") == 2 and cli("cache", "verify")[0] == 0
    assert cli("cache", "prune", "--model", f"m@{url}")[0] == 0 and not list(cache.glob("v1/answers/*/*"))


def reasoning_model(request):
    if "max_tokens" in request:
        return fails(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.")
    if request.get("temperature", 1) != 1:
        return fails(400, "'temperature' does not support this value. Only the default (1) value is supported.")
    return fails(422, "Unknown name 'seed'") if "seed" in request else says("YES")


def test_a_judge_that_rejects_a_temperature_votes_and_every_run_says_so():
    answers = questions(3).table.assign(condition="void", response="Who can say?")
    with serving(reasoning_model) as (url, requests):
        for _ in range(2):
            with pytest.warns(interp.InterpWarning, match="rejects temperature 0"):
                verdicts = interp.judge(answers, judges=[interp.load(f"m@{url}", batch_size=1)])
            assert verdicts.abstained.tolist() == [True] * 3
    assert len(requests) == 2 + 3, "a rejected parameter is sent once"


def test_a_chosen_temperature_is_never_given_up():
    with serving(reasoning_model) as (url, requests):
        model = interp.load(f"m@{url}")
        with pytest.warns(interp.InterpWarning, match="rejects temperature 0"):
            interp.ask(model, questions(1))
        with pytest.raises(interp.InterpError, match=r"reject temperature 0\.7"):
            interp.ask(model, questions(1), temperature=0.7)
        with pytest.warns(interp.InterpWarning, match="rejects a seed"):
            assert interp.ask(model, questions(1), temperature=1).response.item() == "YES"
    assert requests[-1]["temperature"] == 1 and requests[-1]["max_completion_tokens"] == 256


@pytest.mark.parametrize(
    ("frames", "resolution", "size"), [(8, None, (1568, 882)), (20, None, (1116, 627)), (1, 1920, (1920, 1080))]
)
def test_full_hd_noise_fits_a_request(frames, resolution, size):
    video = interp.ArrayVideo(np.random.default_rng(0).integers(0, 256, (1, 1080, 1920, 3), np.uint8).repeat(2, 0))
    with serving(lambda _: says("red")) as (url, requests), pytest.warns(interp.InterpWarning, match="as JPEG"):
        model = interp.load(f"m@{url}", frames=frames, resolution=resolution)
        interp.ask(model, interp.ClipSet([interp.Clip("a", video, question="What?")]))
    sent = [part["image_url"]["url"].partition(",")[2] for part in requests[0]["messages"][0]["content"][:-1]]
    assert len(sent) == frames and len(json.dumps(requests[0])) < 20e6 and len(sent[0]) < 5e6
    assert Image.open(io.BytesIO(base64.b64decode(sent[0]))).size == size


def test_concurrency_is_bounded(clips):
    barrier, active, peak = threading.Barrier(3, timeout=30), [], []

    def respond(_):
        active.append(1)
        barrier.wait()
        peak.append(len(active))
        barrier.wait()
        active.pop()
        return says("red")

    with serving(respond) as (url, _):
        interp.ask(interp.load(f"m@{url}", batch_size=3), clips)
    assert peak == [3] * 12


def test_responses_under_way_survive_an_interrupt(clips, request):
    # A job started in the background inherits a handler that ignores the signal.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    barrier = threading.Barrier(4, timeout=30, action=lambda: (os.kill(os.getpid(), signal.SIGINT), time.sleep(0.3)))

    def respond(_):
        if len(requests) <= 4:
            barrier.wait()
        return says("red")

    with serving(respond) as (url, requests):
        model = interp.load(f"m@{url}", batch_size=4)
        with pytest.raises(KeyboardInterrupt):
            interp.ask(model, clips)
        interp.ask(model, clips)
    assert len(requests) == 12


@pytest.mark.slow
def test_a_key_reaches_no_cache_log_or_report(cli, manifest, tmp_path):
    with serving(lambda _: fails(401, f"bad key {KEY}")) as (url, requests):
        code, _, err = cli("evaluate", manifest, "--model", f"m@{url}", "--batch-size", 2, "--out", tmp_path / "out")
    assert (code, len(requests)) == (2, 4) and "bad key [key]" in err
    with serving(lambda request: says(f"red, {request['key']}")) as (url, _):
        code, out, err = cli("evaluate", manifest, "--model", f"m@{url}", "--out", tmp_path / "out")
    assert code == 0 and KEY not in out + err
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    with pytest.raises(interp.InterpError, match="no password or query"):
        interp.load(f"m@{url}?key={KEY}")


def test_each_endpoint_can_have_its_own_key_and_none_can_be_recorded(clips, monkeypatch):
    monkeypatch.setenv("OTHER", "another-key-456")
    with serving(lambda _: says("red")) as (url, requests):
        interp.ask(interp.load(f"m@{url}#OTHER"), clips[:1])
        with pytest.raises(interp.InterpError, match="is not set"):
            interp.ask(interp.load(f"n@{url}#UNSET"), clips[:1])
        with pytest.raises(interp.InterpError, match="shows no activations"):
            interp.record(interp.load(f"m@{url}"), clips)
    assert [request["key"] for request in requests] == ["Bearer another-key-456"]


@pytest.mark.downloads
def test_a_real_server_sees_the_frames(tmp_path):
    from transformers import AutoModelForImageTextToText, AutoProcessor

    name, folder = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct", tmp_path / "model"
    # By default every image becomes 17 tiles, which takes minutes on a CPU.
    AutoProcessor.from_pretrained(name, do_image_splitting=False).save_pretrained(folder)
    AutoModelForImageTextToText.from_pretrained(name).save_pretrained(folder)
    for colour in ("red", "blue"):
        Image.new("RGB", (64, 64), colour).save(tmp_path / f"{colour}.png")
    (tmp_path / "m.csv").write_text("video,question\nred.png,What colour is this?\nblue.png,What colour is this?")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        folder,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    server = subprocess.Popen([*command, "--device", "cpu", "--dtype", "float32"])
    try:
        for _ in range(600):
            assert server.poll() is None, "the server stopped"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.5)
        model = interp.load(f"{folder}@http://127.0.0.1:{port}/v1", frames=1, batch_size=1)
        red, blue = interp.ask(model, interp.read_manifest(tmp_path / "m.csv"), max_new_tokens=16).response.str.lower()
    finally:
        server.kill()
        server.wait()
    assert "red" in red and "blue" in blue


def test_a_judge_has_room_to_reason_before_its_verdict():
    answers = questions(1).table.assign(condition="void", response="Who can say?")
    with serving(lambda request: says("YES") if request["max_tokens"] > 2000 else says(None, "length")) as (url, _):
        assert interp.judge(answers, judges=[interp.load(f"m@{url}")]).abstained.tolist() == [True]


def test_a_refusal_is_left_out_of_the_rates_and_counted_apart():
    replies = {"a": says("red"), "b": says("I don't know."), "c": says(None, refusal="I cannot help with that.")}
    clips = interp.ClipSet(
        interp.Clip(name, question=f"{name}: which colour?", condition=condition, answer="red")
        for name, condition in zip("abc", ["control", "void", "control"], strict=True)
    )
    with serving(lambda request: replies[request["text"][0]]) as (url, _):
        row = interp.pecs(interp.judge(interp.ask(interp.load(f"m@{url}"), clips))).iloc[0]
    assert (row.accuracy, row.false_abstention, row.recall, row.refused, row.missing) == (1, 0, 1, 1, 0)
