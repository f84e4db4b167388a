import http.client
import json
import re
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pandas as pd
import psutil
import pytest
import uvicorn

from almen_runtime.errors import WorkError
from ensemble.export import export
from ensemble.predict import Predictor
from ensemble.serve import main
from ensemble.serving.app import make_app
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
def served(predictor, **limits):
    """A real server in a thread."""
    server = uvicorn.Server(uvicorn.Config(make_app(predictor, Limits(**limits)), port=0, log_level="error"))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_for(lambda: server.started)
        yield server.servers[0].sockets[0].getsockname()[1]
    finally:
        server.should_exit = True
        thread.join()


def held(predictor):
    """Makes the models wait for the event, and lists the rows of each call."""
    go, calls, answers = threading.Event(), [], predictor.answers

    def waiting(rows):
        calls.append(len(rows))
        go.wait(60)
        if ("poison",) in rows.texts:
            raise WorkError("bert gave no finite score")
        return answers(rows)

    predictor.answers = waiting
    return go, calls


@pytest.mark.parametrize("moved", ["classification", "choice"], indirect=True)
def test_requests_that_wait_are_answered_together_each_as_predict_would(moved):
    predictor, frame = Predictor.load(moved / "run"), pd.read_csv(moved / "test.csv", dtype=str, keep_default_na=False)
    expected, rows = predictor.predict(frame, confidence=True, top_k=2), frame.to_dict("records")
    go, calls = held(predictor)
    with served(predictor, max_queue=60) as port, ThreadPoolExecutor(20) as pool:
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


def test_the_command_listens_on_loopback_and_finishes_what_it_accepted(moved):
    quick_fit(moved / "run", method="best")
    server = start("ensemble.serve", export(moved / "run", moved / "onnx", format="onnx").folder, "--port", 0)
    try:
        port = int(re.fullmatch(r"Serving at http://127.0.0.1:(\d+)\n", server.stderr.readline())[1])
        process = psutil.Process(server.pid)
        assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}
        assert not [each.path for each in process.memory_maps() if "libtorch" in each.path or "_raylet" in each.path]
        body = json.dumps({"rows": ["good dog"] * 200}).encode()
        connections = [http.client.HTTPConnection("127.0.0.1", port, timeout=60) for _ in range(4)]
        for connection in connections:
            connection.request("POST", "/predict", body[:-5], {"Content-Length": str(len(body))})
        assert ask(port, path="/health")[1]["status"] == "ok"
        server.send_signal(signal.SIGTERM)
        wait_for(lambda: all(each.status != psutil.CONN_LISTEN for each in process.net_connections()), server)
        for connection in connections:
            connection.send(body[-5:])
        assert [len(json.load(each.getresponse())["predictions"]) for each in connections] == [200] * 4
        finish(server)
    finally:
        server.kill()


def test_a_port_in_use_is_refused_before_any_model_loads(capsys):
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert main(["no such run", "--port", str(other.getsockname()[1])]) == 2
    assert "Give another --port" in capsys.readouterr().err
