"""`match`, live, with two sizes of a real open model as functions: FLAN-T5 small stands in for FLAN-T5 base.

pip install transformers; python benchmarks/match_live.py [--rows 1200] [--agreement 0.9]

The models are downloaded from Hugging Face. They sort names from the demo's lists into six kinds. A call's price is the
CPU time that it took, in milliseconds. Afterwards the larger one is asked about every row, to find the real agreement.
"""

import argparse
import random
import time
from functools import cache
from statistics import fmean

import pandas as pd
import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

import askworld
from askworld.demo.lists import categories

KINDS = ["person", "place", "company", "food", "job", "vehicle"]
LISTS = [
    "first_name",
    "surname",
    "city",
    "country",
    "company",
    "bank",
    "dish",
    "fruit",
    "vegetable",
    "occupation",
    "car",
    "airplane",
]
PROMPT = 'What is "{}"?\nOPTIONS:\n' + "\n".join(f"- {kind}" for kind in KINDS)


def language_model(name):
    """One pass gives each kind's probability as the first word of the reply."""
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name)
    words, start = [tokenizer(kind).input_ids[0] for kind in KINDS], torch.zeros((1, 1), dtype=torch.long)

    @cache
    @torch.inference_mode()
    def poll(predicate, instance):
        began = time.thread_time()
        logits = model(**tokenizer(PROMPT.format(instance), return_tensors="pt"), decoder_input_ids=start).logits
        chances = logits[0, 0, words].softmax(0).tolist()
        return askworld.Priced(list(map(askworld.Proposal, KINDS, chances)), 1000 * (time.thread_time() - began))

    return poll


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1200)
    parser.add_argument("--agreement", type=float, default=0.9)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    lists, models = categories(), {size: language_model(f"google/flan-t5-{size}") for size in ("small", "base")}
    names = random.Random(0).sample(sorted({name for key in LISTS for name in lists[key]}), arguments.rows)
    resources = [
        askworld.Resource(size, poll, seconds=0.1, price=1000, max_concurrency=1) for size, poll in models.items()
    ]
    queries, started = pd.DataFrame({"instance": names, "predicate": "kind"}), time.perf_counter()
    options = {"resources": resources, "predicates": {"kind": KINDS}, "agreement": arguments.agreement}
    summary = askworld.match(queries, reference="base", **options)
    print(f"{summary}\nIt took {time.perf_counter() - started:.0f} s.")

    wanted = [max(models["base"]("kind", name).opinion, key=lambda each: each.confidence).value for name in names]
    agreed = fmean(answer.value == value for answer, value in zip(summary.answers, wanted, strict=True))
    print(f"The real agreement is {agreed:.3f}.")
    pairs = ((poll, value) for answer, value in zip(summary.answers, wanted, strict=True) for poll in answer.polls)
    small = [poll.scores["kind"][0].value == value for poll, value in pairs if poll.resource == "small"]
    print(f"The small model agreed with it on {fmean(small):.3f} of the {len(small):,} rows that it was asked about.")


if __name__ == "__main__":
    main()
