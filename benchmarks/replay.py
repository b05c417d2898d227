"""Replay's speed through Python and the command line, beside a hand-written script, on one core.

    python benchmarks/replay.py RECORDING [--model MODEL] [--mean-spend 16] [--rows 200000]

The queries are drawn at random from all the recording's instances and predicates. Without a model, it trains one.
"""

import argparse
import csv
import json
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import askworld
from askworld.data.tables import write_table

SMALL = 1000
# A parent's memory counts towards its child's peak, so the command is started from a small process.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"
)


def hand_written(recording: askworld.Recording, queries: Path, output: Path, polls_each: int) -> None:
    """The least that a script could do for like output: look up a fixed list of polls, add the scores, write JSON."""
    features = recording.catalog.features[:polls_each]
    polls = [recording.catalog.polls[feature.poll] for feature in features]
    responses = dict(zip(recording.instances, recording.scores[:, :polls_each].tolist(), strict=True))
    with queries.open(encoding="utf-8", newline="") as rows, output.open("w") as answers:
        for row in csv.DictReader(rows):
            scores = [{} if math.isnan(score) else {row["predicate"]: score} for score in responses[row["instance"]]]
            belief = 0.5 + 0.5 * math.tanh(sum(sum(score.values()) for score in scores) - 1)
            timing = {"status": "ok", "started": 0.0, "seconds": 0.001, "price": 1.0}
            trace = [poll._asdict() | timing | {"scores": score} for poll, score in zip(polls, scores, strict=True)]
            verdict = {"verdict": "yes" if belief > 0.5 else "no", "probability": belief, "reason": "budget"}
            print(json.dumps(row | verdict | {"spent": polls_each, "seconds": 0.001, "polls": trace}), file=answers)


def cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def timed(name: str, rows: int, work) -> None:
    cpu, wall = cpu_seconds(), time.perf_counter()
    memory = work()
    cpu, wall = cpu_seconds() - cpu, time.perf_counter() - wall
    peak = f"{int(memory)} MB" if isinstance(memory, bytes) else ""
    print(f"| {name} | {rows:,} | {cpu:.2f} | {wall:.2f} | {rows / cpu:,.0f} | {peak} |", flush=True)


def measure(folder: Path, source: Path, model_file: Path, rows: int, mean_spend: float) -> None:
    model = askworld.Model.load(model_file)
    recording = askworld.read_recording(source).aligned(model.catalog)
    rng, queries = random.Random(0), folder / "queries.csv"
    pairs = [(rng.choice(recording.instances), rng.choice(model.catalog.predicates)) for _ in range(rows)]
    write_table(queries, ("instance", "predicate"), pairs)

    def python(output):
        return askworld.batch(model, queries, output, replay=recording, mean_spend=mean_spend)

    def command(output):
        batch = "batch", model_file, queries, "-o", output, "--replay", source, "--mean-spend", str(mean_spend)
        return subprocess.check_output([sys.executable, "-c", MEASURE, sys.executable, "-m", "askworld", *batch])

    timed("`askworld.batch`, to JSONL", rows, lambda: python(folder / "answers.jsonl"))
    timed("`askworld.batch`, to `Answer` objects", rows, lambda: python(None))
    timed("`askworld batch`, to JSONL, with start-up", rows, lambda: command(folder / "answers.jsonl"))
    timed("`askworld batch`, to CSV, with start-up", rows, lambda: command(folder / "answers.csv"))
    with (folder / "answers.jsonl").open() as answers:
        polls_each = round(sum(line.count('"resource"') for line in answers) / rows)
    name = f"A script with {polls_each} fixed polls and no policy"
    timed(name, rows, lambda: hand_written(recording, queries, folder / "script.jsonl", polls_each))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--mean-spend", type=float, default=16)
    parser.add_argument("--rows", type=int, default=200_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = options.model or Path(folder, "model.askworld")
        if options.model is None:
            subprocess.run([sys.executable, "-m", "askworld", "train", options.recording, "-o", model], check=True)
        print(
            "| Interface | Queries | CPU s | Wall s | Queries a CPU second | Peak memory |", "|---" * 6 + "|", sep="\n"
        )
        for rows in SMALL, options.rows:
            measure(Path(folder), options.recording, model, rows, options.mean_spend)


if __name__ == "__main__":
    main()
