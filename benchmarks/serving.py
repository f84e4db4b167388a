"""`tune-almen serve` beside a plain FastAPI wrapper of transformers' pipeline, at 1 and 32 clients, on loopback.

RUN is as for `benchmarks.prediction`. Each client sends one text at a time, and waits for its answer. The clients run
on the same cores as the server. Then one word is sent while the largest request that is allowed is being answered.
"""

import argparse
import asyncio
import http.client
import itertools
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def plain_server(model: str, port: int) -> None:
    import uvicorn
    from fastapi import FastAPI
    from transformers import pipeline

    app, classify = FastAPI(), pipeline("text-classification", model=model, device="cpu")

    @app.post("/predict")
    def predict(body: dict):
        return {"predictions": classify(body["rows"])}

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="warning", access_log=False)


async def load(port: int, texts: list[str], clients: int, duration: float) -> tuple[float, list[float], int]:
    """The answers a second, the time of each, and how many requests got none."""
    bodies = itertools.cycle(json.dumps({"rows": [text]}).encode() for text in texts)
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    times, lost, began = [], 0, time.perf_counter()

    async def client() -> None:
        nonlocal lost
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (sent := time.perf_counter()) < began + duration:
            writer.write(head % len(body := next(bodies)) + body)
            headers = (await reader.readuntil(b"\r\n\r\n")).lower()
            reply = await reader.readexactly(int(headers.partition(b"content-length:")[2].split()[0]))
            if headers.startswith(b"http/1.1 200") and len(json.loads(reply)["predictions"]) == 1:
                times.append(time.perf_counter() - sent)
            else:
                lost += 1
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return len(times) / (time.perf_counter() - began), times, lost


def behind_a_large_request(port: int, texts: list[str]) -> tuple[float, float]:
    """The seconds that one word waits, and those that the large request takes."""

    def sent(rows: list[str]) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("POST", "/predict", json.dumps({"rows": rows}), {"Content-Type": "application/json"})
        return connection

    def seconds_until(connection: http.client.HTTPConnection, since: float) -> float:
        if (status := connection.getresponse().status) != 200:
            raise SystemExit(f"The server answered {status}")
        return time.perf_counter() - since

    text = re.sub(r"[^a-z ]", "", " ".join(texts).lower())
    began, large = time.perf_counter(), sent([text[row : row + 3800] for row in range(256)])
    time.sleep(0.2)
    small_began = time.perf_counter()
    return seconds_until(sent(["card"]), small_began), seconds_until(large, began)


def measure(name: str, command: list[str], texts: list[str], duration: float) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, "-m", *command, "--port", str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            while True:
                try:
                    asyncio.run(load(port, texts, 4, 1))
                    break
                except ConnectionError:
                    if server.poll() is not None:
                        raise SystemExit(f"{name} did not start") from None
                    time.sleep(0.2)
            for clients in (1, 32):
                rate, times, lost = asyncio.run(load(port, texts, clients, duration))
                median, slow = 1e3 * np.percentile(times, [50, 99])
                figures = f"{rate:>6,.0f} a second, median {median:6.1f} ms, 99th {slow:6.1f} ms, {lost} lost"
                print(f"{name:<22}{clients:>3} clients: {figures}", flush=True)
            if command[0] == "ensemble.serve":
                small, large = behind_a_large_request(port, texts)
                print(f"{name:<22} one word: {1e3 * small:,.0f} ms, behind a request of {large:.1f} s", flush=True)
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.port:
        return plain_server(flags.run, flags.port)

    from ensemble.export import export
    from tune_almen.store.run import Run

    run = Run.open(flags.run)
    (member,), texts = run.members(), [text for (text,) in run.split("test").texts]
    texts = np.random.default_rng(0).permutation(texts).tolist()
    with tempfile.TemporaryDirectory() as folder:
        servers = {"FastAPI and pipeline": ["benchmarks.serving", str(member.model_folder)]}
        servers["serve, torch"] = ["ensemble.serve", flags.run, "--device", "cpu"]
        for name, options in (("float32", {}), ("int8", {"int8": True, "max_change": 1})):
            export(run, Path(folder, name), format="onnx", notify=lambda _: None, **options)
            servers[f"serve, ONNX {name}"] = ["ensemble.serve", str(Path(folder, name))]
        for name, command in servers.items():
            measure(name, command, texts, flags.seconds)


if __name__ == "__main__":
    main()
