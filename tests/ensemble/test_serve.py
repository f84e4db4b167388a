import asyncio
import http.client
import json
import re
import resource
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import pandas as pd
import psutil
import pytest

from almen_runtime.errors import WorkError
from almen_runtime.prediction.inputs import read_inputs
from ensemble.export import export
from ensemble.predict import Predictor
from ensemble.serve import main
from ensemble.serving import connections
from ensemble.serving.app import make_app
from ensemble.serving.batcher import Batcher
from ensemble.serving.limits import Limits
from tests.ensemble.pools import quick_fit
from tests.searches import finish, start, wait_for


def ask(port, body=None, path="/predict", **options):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    sent = json.dumps(body) if isinstance(body, dict | list) else body
    connection.request("GET" if body is None else "POST", path, sent, **options)
    with connection.getresponse() as reply:
        return reply.status, json.load(reply)


@contextmanager
def served(predictor, most_connections=None, **limits):
    """A real server in a thread."""
    listener = socket.create_server(("127.0.0.1", 0))
    server = connections.Server(make_app(predictor, Limits(**limits)), listener, Limits(**limits))
    server.most_connections = most_connections or server.most_connections
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_for(lambda: server.started)
        yield listener.getsockname()[1]
    finally:
        server.should_exit = True
        thread.join()


def held(predictor):
    """Makes the models wait for the event, and lists the rows of each call."""
    go, calls, answers = threading.Event(), [], predictor.answers

    def waiting(rows, advance):
        calls.append(len(rows))
        go.wait(60)
        if ("poison",) in rows.texts:
            raise WorkError("bert gave no finite score")
        return answers(rows, advance)

    predictor.answers = waiting
    return go, calls


def send(port, rows):
    """Gives the connection, without waiting for the reply."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("POST", "/predict", json.dumps({"rows": rows}))
    return connection


def wait_for_rows(port, count):
    wait_for(lambda: ask(port, path="/health")[1]["waiting_rows"] == count)


def connect(port, first_bytes=b""):
    client = socket.create_connection(("127.0.0.1", port), timeout=60)
    client.sendall(first_bytes)
    return client


def read_to_the_end(client):
    received = b""
    with client, suppress(ConnectionResetError):
        while part := client.recv(2**16):
            received += part
    return received


@pytest.mark.parametrize("moved", ["classification", "choice"], indirect=True)
def test_requests_that_wait_are_answered_together_each_as_predict_would(moved):
    predictor, frame = Predictor.load(moved / "run"), pd.read_csv(moved / "test.csv", dtype=str, keep_default_na=False)
    expected, rows = predictor.predict(frame, confidence=True, top_k=2), frame.to_dict("records")
    go, calls = held(predictor)
    with served(predictor, max_queue=60, max_batch_bytes=10**5) as port, ThreadPoolExecutor(20) as pool:
        replies = pool.map(lambda at: ask(port, {"rows": rows[at : at + 3], "top_k": 2}), range(0, 60, 3))
        wait_for(lambda: ask(port, path="/health")[1]["waiting_rows"] == 60)
        status, refusal = ask(port, {"rows": rows[:1]})
        assert status == 503 and "queue is full" in refusal["detail"]
        go.set()
        found = pd.DataFrame([row for _, reply in replies for row in reply["predictions"]])
        assert ask(port, {"rows": rows[:1]})[0] == 200
    assert len(calls) == 3
    pd.testing.assert_frame_equal(found, expected[found.columns], atol=1e-5)


def test_a_row_that_fails_takes_no_other_request_with_it(moved):
    predictor = Predictor.load(moved / "run")
    go, _ = held(predictor)
    with served(predictor) as port, ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda text: ask(port, {"rows": [text]}), ["dog", "sun", "poison", "car"])
        wait_for(lambda: ask(port, path="/health")[1]["waiting_rows"] == 4)
        go.set()
        assert [status for status, _ in replies] == [200, 200, 500, 200]


@pytest.mark.parametrize("large_requests", [1, 5])
def test_a_small_request_waits_for_one_batch_and_large_ones_are_answered_in_parts(moved, large_requests):
    predictor, texts = Predictor.load(moved / "run"), [f"{word} " * 100 for word in ["dog", "sun", "car"] * 2]
    expected = predictor.predict(texts)
    go, calls = held(predictor)
    with served(predictor, max_batch_bytes=1000) as port:
        large = [send(port, texts) for _ in range(large_requests)]
        wait_for_rows(port, 6 * large_requests)
        small = send(port, ["dog"])
        wait_for_rows(port, 6 * large_requests + 1)
        go.set()
        assert small.getresponse().status == 200
        for connection in large:
            found = pd.DataFrame(json.load(connection.getresponse())["predictions"]).drop(columns="confidence")
            pd.testing.assert_frame_equal(found, expected[found.columns], atol=1e-5)
    assert calls == [2, 1, *[2] * (3 * large_requests - 1)]


def test_a_small_request_passes_between_the_steps_of_one_long_row(moved):
    predictor, texts = Predictor.load(moved / "run"), ["dog sun car " * 1000, "good dog"]
    splits = [read_inputs([text], predictor.task)[1] for text in texts]
    expected, (go, calls), order = list(map(predictor.answers, splits)), held(predictor), []

    async def both():
        batcher = Batcher(predictor, Limits())
        requests = []
        for rows in splits:
            requests.append(asyncio.create_task(batcher.answers(rows, 0)))
            requests[-1].add_done_callback(order.append)
            await asyncio.to_thread(wait_for, lambda: calls)
        go.set()
        await asyncio.wait(requests)
        return requests

    requests = asyncio.run(both())
    assert order == requests[::-1]
    for request, alone in zip(requests, expected, strict=True):
        assert request.result().log_probabilities == pytest.approx(alone.log_probabilities)


def test_small_requests_that_keep_coming_do_not_hold_up_a_large_one_for_ever(moved):
    predictor = Predictor.load(moved / "run")
    answers, seen = predictor.answers, []
    predictor.answers = lambda rows, _: seen.extend(rows.texts) or answers(rows)

    async def crowd():
        batcher = Batcher(predictor, Limits(max_batch=2))
        small, large = (read_inputs(texts, predictor.task)[1] for texts in (["dog"], ["sun " * 5] * 6))

        async def client():
            for _ in range(30):
                await batcher.answers(small, 0)

        await asyncio.gather(batcher.answers(large, 0), *(client() for _ in range(4)))

    asyncio.run(crowd())
    assert seen[0] == ("dog",) and seen[-10:] == [("dog",)] * 10


@pytest.mark.parametrize(
    ("text", "feature", "expected"), [("dog", "", [4]), ("犬" * 15, "", [1] * 4), ("dog", "sun " * 10, [1] * 4)]
)
def test_a_batch_is_bounded_by_all_the_bytes_that_the_models_read(moved, text, feature, expected):
    predictor = Predictor.load(moved / "run")
    go, calls = held(predictor)
    go.set()
    rows = replace(read_inputs([text] * 4, predictor.task)[1], carried={"features": [(feature,)] * 4})
    asyncio.run(Batcher(predictor, Limits(max_batch_bytes=100)).answers(rows, 0))
    assert calls == expected


def test_no_work_is_done_for_a_client_that_has_left_or_a_request_that_has_failed(moved):
    predictor = Predictor.load(moved / "run")
    go, calls = held(predictor)
    with served(predictor, max_batch=2) as port:
        leaving = send(port, ["dog"] * 10)
        wait_for_rows(port, 10)
        leaving.close()
        wait_for_rows(port, 0)
        go.set()
        assert ask(port, {"rows": ["poison", *["dog"] * 9]})[0] == 500
        assert ask(port, {"rows": ["dog"]})[0] == 200
        wait_for_rows(port, 0)
    assert calls == [2, 2, 1]


def test_clients_that_stall_are_closed_but_not_one_that_waits_for_its_answer(moved, monkeypatch):
    monkeypatch.setattr(connections, "HEADER_SECONDS", 0.5)
    monkeypatch.setattr(connections, "BODY_SECONDS", 0.5)
    predictor, health = Predictor.load(moved / "run"), b"GET /health HTTP/1.1\r\nHost: a\r\n"
    go, _ = held(predictor)
    with socket.socket() as never_reads, served(predictor) as port:
        waiting = send(port, ["dog"])
        wait_for_rows(port, 1)
        silent, half_headers = connect(port), connect(port, health)
        half_a_second_request = connect(port, health + b"\r\n")
        assert half_a_second_request.recv(12) == b"HTTP/1.1 200"
        half_a_second_request.sendall(health)
        assert read_to_the_end(silent) == read_to_the_end(half_headers) == b""
        assert b"HTTP/1.1" not in read_to_the_end(half_a_second_request)
        go.set()
        assert waiting.getresponse().status == 200
        # Long ids make the replies outgrow the buffers.
        never_reads.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        never_reads.connect(("127.0.0.1", port))
        body = json.dumps({"rows": [{"id": "x" * 90_000, "text": "dog"}] * 10}).encode()
        never_reads.settimeout(60)
        with pytest.raises(ConnectionError):
            while True:
                never_reads.sendall(
                    b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(body) + body
                )


def test_at_the_limit_the_slowest_client_makes_room_and_no_answer_is_lost(moved):
    predictor = Predictor.load(moved / "run")
    go, _ = held(predictor)
    with served(predictor, most_connections=4) as port:
        busy = [send(port, ["dog"]) for _ in range(2)]
        wait_for_rows(port, 2)
        older = connect(port, b"POST /predict HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{")
        newer = connect(port)
        assert ask(port, path="/health")[0] == 200
        assert read_to_the_end(older) == b""
        newer.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert read_to_the_end(newer).startswith(b"HTTP/1.1 200")
        go.set()
        busy += [send(port, ["dog"]) for _ in range(10)]
        assert [each.getresponse().status for each in busy] == [200] * 12


@pytest.mark.parametrize("moved", ["choice"], indirect=True)
def test_a_key_that_is_not_read_is_named_and_a_mistyped_one_is_refused(moved):
    predictor = Predictor.load(moved / "run")
    predictor.task = replace(predictor.task, choice_columns=("option_a", "option_b", "option_c"))
    row = dict.fromkeys(predictor.task.inputs, "dog") | {"id": "7"}
    with served(predictor) as port:
        plain = ask(port, {"rows": [row]})[1]
        further = ask(port, {"rows": [row | {"top_k": 2, "meta": {"plan": "free"}}]})[1]
        assert plain["warnings"] == [] and further["predictions"] == plain["predictions"]
        assert "do not read 'top_k', 'meta.plan'. They read" in further["warnings"][0]
        row["optoin_c"] = row.pop("option_c")
        status, refusal = ask(port, {"rows": [row]})
        assert status == 422 and "Row 1 lacks 'option_c', and has 'optoin_c'" in refusal["detail"]


def test_a_malformed_or_large_request_is_refused_with_its_cause(moved):
    cases = [
        (b"", 400, "Invalid JSON"),
        (b'{"rows": ["\xff"]}', 400, "Invalid JSON"),
        (b'{"rows": ["\\ud83d"]}', 400, "Invalid JSON"),
        (b"[" * 900, 400, "Invalid JSON"),
        (["dog"], 422, 'should be an object. Send, say, {"rows": [{"text": "a text"}]}'),
        ({"texts": ["dog"]}, 422, "rows: Field required"),
        ({"rows": []}, 422, "rows: List should have at least 1"),
        ({"rows": "dog"}, 422, "rows: Input should be a valid array"),
        ({"rows": ["dog", None]}, 422, "rows.1: A row is a text"),
        ({"rows": [["dog", "cat"]]}, 422, "Row 1 of the list has 2 texts"),
        ({"rows": [{"review": "dog"}]}, 422, "no column 'text'. Its columns are 'review'. Send, say"),
        ({"rows": [{"text": "dog"}, {"txt": "cat"}]}, 422, "Row 2 lacks 'text'"),
        ({"rows": [{"text": "dog"}, {"txt": "cat", "note": ""}]}, 422, "Row 2 lacks 'text', and has 'txt'"),
        ({"rows": [{"text": "dog", "more": dict.fromkeys(range(200), 1)}]}, 422, "more than 200 different keys"),
        ({"rows": [{}]}, 422, "no rows"),
        ({"rows": ["dog"], "top_k": 0}, 422, "top_k"),
        ({"rows": ["dog"], "abstain_below": 80}, 422, "abstain_below"),
        ({"rows": ["dog"] * 6}, 413, "more than 5 rows"),
        ({"rows": ["dog" * 1400]}, 413, "more than 4,000 bytes"),
        (iter([b'{"rows": ["', b"dog" * 1400, b'"]}']), 413, "more than 4,000 bytes"),
    ]
    with served(Predictor.load(moved / "run"), max_rows=5, max_bytes=4000) as port:
        for body, status, cause in cases:
            found, reply = ask(port, body)
            assert found == status and cause in reply["detail"] and "--" not in reply["detail"], (body, reply)
        assert ask(port, b"", headers={"Content-Length": str(10**12)})[0] == 413
        schema = ask(port, path="/openapi.json")[1]["paths"]["/predict"]["post"]
        status, reply = ask(
            port, schema["requestBody"]["content"]["application/json"]["example"] | {"abstain_below": 1}
        )
        assert status == 200 and (reply["predictions"][0]["prediction"], reply["predictions"][0]["abstained"]) == (
            None,
            True,
        )
        assert {"200", "413", "422", "503"} <= schema["responses"].keys()
        assert "empty or missing text" in ask(port, {"rows": [" "]})[1]["warnings"][0]


def test_the_command_listens_on_loopback_keeps_within_its_files_and_finishes_what_it_accepted(moved):
    quick_fit(moved / "run", method="best")
    server = start("ensemble.serve", export(moved / "run", moved / "onnx", format="onnx").folder, "--port", 0)
    try:
        resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (100, 100))
        port = int(re.fullmatch(r"Serving at http://127.0.0.1:(\d+)\n", server.stderr.readline())[1])
        process = psutil.Process(server.pid)
        assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}
        assert not [each.path for each in process.memory_maps() if "libtorch" in each.path or "_raylet" in each.path]
        with ExitStack() as idle:
            for _ in range(120):
                idle.enter_context(connect(port))
            assert ask(port, path="/health")[0] == 200 and process.num_fds() < 80
        for _ in range(20):
            assert read_to_the_end(connect(port, b"no HTTP\r\n\r\n")).startswith(b"HTTP/1.1 400")
        body = json.dumps({"rows": ["good dog"] * 200}).encode()
        clients = [http.client.HTTPConnection("127.0.0.1", port, timeout=60) for _ in range(4)]
        for connection in clients:
            connection.request("POST", "/predict", body[:-5], {"Content-Length": str(len(body))})
        assert ask(port, path="/health")[1]["status"] == "ok"
        server.send_signal(signal.SIGTERM)
        wait_for(lambda: all(each.status != psutil.CONN_LISTEN for each in process.net_connections()), server)
        for connection in clients:
            connection.send(body[-5:])
        assert [len(json.load(each.getresponse())["predictions"]) for each in clients] == [200] * 4
        assert len(finish(server)[1].splitlines()) == 1
    finally:
        server.kill()


def test_a_port_in_use_is_refused_before_any_model_loads(capsys):
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert main(["no such run", "--port", str(other.getsockname()[1])]) == 2
    assert "Give another --port" in capsys.readouterr().err
