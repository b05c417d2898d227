"""Queries a second over HTTP on loopback, beside hand-written aiohttp fan-out with the same model's integrator.

python benchmarks/http_fanout.py MODEL RECORDING [--mean-spend 16]
"""

import asyncio
import time
from functools import partial

import aiohttp
import numpy as np
from stand_ins import command_line, declared, f1_of, over_http, score_server, test_queries

import askworld
from askworld.core.query import Limits
from askworld.core.status import OK

FAN_OUT_REQUESTS = 200  # in flight


async def with_askworld(model, recording, url, queries, mean_spend):
    resources = [declared(recording, name, over_http(url, name)) for name in recording.resources]
    async with askworld.open(model, resources=resources) as world:
        answers = [answer async for answer in world.ask_many(queries, mean_spend=mean_spend)]
    return [answer.verdict == "yes" for answer in answers], np.mean([answer.spent for answer in answers])


async def with_fan_out(model, url, queries, own_only):
    """Every poll at once. The verdicts are drawn in one batch at the end, which costs next to nothing."""
    catalog, costs = model.catalog, model.costs(model.catalog.resources)
    predicate = np.array([catalog.predicate_number(about) for about, _ in queries])
    chosen = catalog.own[predicate] if own_only else costs.allowed[predicate]
    episode = askworld.Episode.begin(catalog, costs, predicate, np.zeros(len(queries)), Limits(), chosen)
    episode.status[chosen] = OK
    rows = iter(range(len(queries)))

    async def fetch(session, row, poll):
        name, about = catalog.polls[poll]
        async with session.get(f"{url}/{name}", params={"predicate": about, "instance": queries[row][1]}) as response:
            score = (await response.json())["score"]
        if score is not None and (feature := catalog.feature_numbers.get((poll, about, ""))) is not None:
            episode.scores[row, feature] = score

    async def worker(session):
        for row in rows:
            await asyncio.gather(*(fetch(session, row, poll) for poll in np.flatnonzero(chosen[row]).tolist()))

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=FAN_OUT_REQUESTS)) as session:
        await asyncio.gather(*(worker(session) for _ in range(max(1, FAN_OUT_REQUESTS // chosen[0].sum()))))
    return model.policy.integrator.belief(episode) > 0.5, np.mean(chosen @ costs.price)


def main():
    arguments = command_line(__doc__).parse_args()
    model, recording = askworld.Model.load(arguments.model), askworld.read_recording(arguments.recording)
    queries = test_queries(recording)

    print("| Method | Macro F1 | Mean spend | Queries a second | For each CPU-second |\n|---|---|---|---|---|")
    with score_server(recording) as url:
        methods = {
            "AskWorld": partial(with_askworld, model, recording, url, queries, arguments.mean_spend),
            "Fan-out to every poll": partial(with_fan_out, model, url, queries, own_only=False),
            "Fan-out about the query's own predicate": partial(with_fan_out, model, url, queries, own_only=True),
        }
        for name, method in methods.items():
            began, used = time.perf_counter(), time.process_time()
            says_yes, spend = asyncio.run(method())
            rate, cpu_rate = len(queries) / (time.perf_counter() - began), len(queries) / (time.process_time() - used)
            print(f"| {name} | {f1_of(recording, says_yes):.3f} | {spend:.1f} | {rate:,.0f} | {cpu_rate:,.0f} |")


if __name__ == "__main__":
    main()
