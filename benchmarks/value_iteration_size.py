"""Time and memory of `value-iteration` at the paper's size, about 15 million states, beside the default size.

python benchmarks/value_iteration_size.py RECORDING
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import askworld
from askworld.agents.value_iteration import ValueIteration
from askworld.core.metrics import macro_f1
from askworld.core.query import Limits
from askworld.core.replay import replay

PAPER_STATES = 15_000_000
TOP = 12


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording")
    recording = askworld.read_recording(parser.parse_args().recording)
    per_interval = ValueIteration(top=TOP, intervals=2).states(recording.catalog) // 2
    print("| States | One fit, s | Train, certify and save, s | Peak MB | File MB | F1 at `max_spend` 16 |")
    print("|---|---|---|---|---|---|")
    for agent in ValueIteration(), ValueIteration(top=TOP, intervals=-(-PAPER_STATES // per_interval)):
        with tempfile.TemporaryDirectory() as folder:
            path, start = Path(folder) / "model.askworld", time.process_time()
            askworld.train(recording, agent).save(path)
            trained = time.process_time()
            test = recording.testing()
            run = replay(agent.fit(recording.training(), 0), test, Limits(max_spend=16))
            print(
                f"| {agent.states(recording.catalog):,} | {time.process_time() - trained:.1f} | {trained - start:.1f}"
                f" | {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} | {path.stat().st_size / 2**20:.1f}"
                f" | {macro_f1(test.labels.predicate, test.labels.truth, run.says_yes):.3f} |"
            )


if __name__ == "__main__":
    main()
