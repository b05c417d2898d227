"""Rows a second of `askworld batch` against a loopback API that allows 20 calls a second, singly and in batches.

Usage: python benchmarks/batch_endpoint.py
"""

import asyncio
import random
import tempfile
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import pandas as pd
from aiohttp import web

import askworld
from askworld.plugins.http import Http
from askworld.runtime.background import BackgroundLoop

CALLS_A_SECOND, LATENCY = 20, 0.03
RUNS = (1, 200), (20, 3000), (100, 10_000)  # batch size, rows


class Api:
    """Scores a list of names, and answers a call over its limit with a 429."""

    def __init__(self) -> None:
        self.calls = self.refused = 0
        self._times: deque[float] = deque(maxlen=CALLS_A_SECOND)

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if len(self._times) == CALLS_A_SECOND and time.monotonic() - self._times[0] < 1:
            self.refused += 1
            return web.Response(status=429)
        self._times.append(time.monotonic())
        self.calls += 1
        names = await request.json()
        await asyncio.sleep(LATENCY)
        return web.json_response([{"p": random.Random(name).gauss(2 * (name[0] == "y"), 1)} for name in names])

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        runner = web.ServerRunner(web.Server(self.handle))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/"
        await runner.cleanup()


def table(count: int, tag: str) -> pd.DataFrame:
    names = [f"{random.Random(number).choice('ny')}{tag}{number}" for number in range(count)]
    return pd.DataFrame({"instance": names, "predicate": "p", "label": [name[0] == "y" for name in names]})


def resources(url: str, size: int) -> list[askworld.Resource]:
    source = Http(url=url, item="{instance}", score="p")
    return [askworld.Resource("api", source, seconds=LATENCY, price=1, rate_limit=CALLS_A_SECOND, batch_size=size)]


def main() -> None:
    api = Api()
    with BackgroundLoop(api.serving()) as served, tempfile.TemporaryDirectory() as folder:
        askworld.record(table(400, "l"), folder, resources=resources(served.value, 50))
        model = askworld.train(folder, "fan-out")
        print("| `batch_size` | Rows | Answered | Calls | 429s | Rows a second |\n|---|---|---|---|---|---|")
        for size, rows in RUNS:
            time.sleep(1)
            api.calls, api.refused, began = 0, 0, time.perf_counter()
            summary = askworld.batch(model, table(rows, "q"), resources=resources(served.value, size), deadline=2)
            speed, answered = rows / (time.perf_counter() - began), summary.yes + summary.no
            print(f"| {size} | {rows:,} | {answered:,} | {api.calls} | {api.refused} | {speed:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
