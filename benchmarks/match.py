"""The bill for matching one resource on every row of a real recording, beside BARGAIN.

python benchmarks/match.py DATA/recordings --referee referee.py

AskWorld is told only the reference, and its output is scored by the referee. BARGAIN is run with each other resource as
its proxy, and the cheapest in hindsight is shown. Both are means over the same number of seeds.
"""

import argparse
import logging
import runpy
import time
from pathlib import Path
from statistics import fmean, geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from BARGAIN import BARGAIN_A, Oracle, Proxy
from quality_tables import table

import askworld
from askworld.integrators.proposals import slots_of

REFERENCES = {
    "faces": "microsoft",
    "speech": "microsoft",
    "llm-choices": "llama3.1-405b",
    "llm-answers": "claude-3-5-sonnet-20241022",
}
AGREEMENTS = (0.9, 0.95)


class RecordedProxy(Proxy):
    def __init__(self, values, confidences):
        super().__init__(verbose=False)
        self.values, self.confidences = values, confidences

    def get_preds_and_scores(self, indxs, data_records):
        return self.values[indxs], self.confidences[indxs]


class RecordedOracle(Oracle):
    def __init__(self, values):
        super().__init__(verbose=False)
        self.values = values

    def get_pred(self, data_records, indxs=None):
        return self.values[indxs]

    def is_answer_correct(self, data_indxs, data_records, proxy_output_at_indxs):
        return self.values[data_indxs] == proxy_output_at_indxs


def columns(recording):
    """By resource, for each row: the code of its value, its confidence and its price."""
    catalog, (instance, predicate, *_) = recording.catalog, recording.labels
    features, places, _ = slots_of(catalog)
    codes, found = recording.value_codes(instance), {}
    for feature, place in zip(features[predicate].T, places[predicate].T, strict=True):
        poll = catalog.feature_poll[feature]
        said = codes[np.arange(len(place)), place], np.nan_to_num(recording.scores[instance, feature], nan=-1e9)
        found.setdefault(catalog.polls[poll[0]].resource, (*said, recording.price(instance, poll)))
    return found


def bargain(proxy, reference, agreement, seed):
    """The share of the bill, and the agreement. Rows are shuffled, so that ties in confidence fall at random."""
    order = np.random.default_rng(seed).permutation(len(proxy[0]))
    (values, confidences, paid), (wanted, _, price) = ([each[order] for each in side] for side in (proxy, reference))
    method = BARGAIN_A(
        RecordedProxy(values, confidences), RecordedOracle(wanted), agreement, 0.1, verbose=False, seed=seed
    )
    answers, asked = map(np.array, method.process(np.arange(len(order)), return_oracle_usage=True))
    return (paid.sum() + price[asked].sum()) / price.sum(), np.mean(answers == wanted)


def best_bargain(recording, reference, agreement, seeds):
    """No proxy is run whose own price is already more than the best bill so far."""
    sources, best = columns(recording), (1.0, 1.0, "none")
    wanted = sources.pop(reference)
    for name, proxy in sorted(sources.items(), key=lambda each: each[1][2].sum()):
        if proxy[2].sum() / wanted[2].sum() < best[0]:
            best = min(
                best, (*np.mean([bargain(proxy, wanted, agreement, seed) for seed in range(seeds)], axis=0), name)
            )
    return best


def ours(referee, folder, recording, reference, agreement, seeds):
    """The referee's findings and the seconds, for each seed."""
    instance, predicate, *_ = recording.labels
    names = np.array(recording.instances)[instance], np.array(recording.catalog.predicates)[predicate]
    queries = pd.DataFrame(dict(zip(("instance", "predicate"), names, strict=True)))
    with TemporaryDirectory() as scratch:
        for seed in range(seeds):
            output, started = Path(scratch, "answers.jsonl"), time.perf_counter()
            askworld.match(queries, output, replay=folder, reference=reference, agreement=agreement, seed=seed)
            seconds, found = time.perf_counter() - started, referee(folder, output, reference)
            assert not found["faults"], found["faults"]
            yield found["share"], found["agreement"], seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="a folder of recordings")
    parser.add_argument("--referee", required=True)
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    referee, rows, savings = runpy.run_path(arguments.referee)["score_match"], [], []
    for name, reference in REFERENCES.items():
        recording = askworld.read_recording(folder := arguments.data / name)
        for agreement in AGREEMENTS:
            shares, agreed, seconds = zip(
                *ours(referee, folder, recording, reference, agreement, arguments.seeds), strict=True
            )
            peer, peer_agreed, proxy = best_bargain(recording, reference, agreement, arguments.seeds)
            savings.append(peer / fmean(shares))
            own = (
                f"{fmean(shares):.3f} / {fmean(agreed):.3f}",
                sum(each < agreement for each in agreed),
                f"{max(seconds):.1f}",
            )
            rows.append(
                [
                    name,
                    f"{len(recording):,}",
                    agreement,
                    f"{peer:.3f} / {peer_agreed:.3f}",
                    proxy,
                    *own,
                    f"{savings[-1]:.2f}",
                ]
            )
    header = [
        "Recording",
        "Rows",
        "Asked",
        "BARGAIN",
        "Its proxy",
        "AskWorld",
        "Seeds short",
        "Most seconds",
        "Times cheaper",
    ]
    table("Share of the reference's bill / agreement", header, rows)
    print(f"\nAs a geometric mean, AskWorld is {geometric_mean(savings):.2f} times cheaper.")


if __name__ == "__main__":
    main()
