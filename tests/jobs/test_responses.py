import pandas as pd
import pytest

import askworld
from askworld.core.resource import Request
from askworld.plugins.function import as_resource
from askworld.runtime.lifetime import open_clients
from tests.rigs import model_of, resource
from tests.vendors import Vendors, failing, model, queries


def table(count, copies=1):
    rows = pd.DataFrame({"instance": [f"i{n}" for n in range(count)] * copies, "predicate": "good"})
    return rows.assign(row_id=range(len(rows)), domain=[f"d{n % 7}" for n in range(len(rows))])


def test_a_poll_is_bought_once_in_any_order_and_after_a_stop(tmp_path):
    calls, down = [], {"i450"}

    async def source(predicate, instance):
        if down and len(calls) >= 450:
            raise askworld.PollError("HTTP 429", retry_after=86400)
        calls.append(instance)
        return 1.0

    only = resource(source)
    run = {"model": model_of(only), "queries": table(600, 3), "output": tmp_path / "out.jsonl", "resources": [only]}
    with pytest.raises(askworld.AskWorldError, match="stopped"):
        askworld.batch(**run, deadline=5)
    down.clear()
    assert askworld.batch(**run, deadline=5).yes == 1800
    assert len(calls) == 600


def test_only_the_fields_that_a_function_reads_make_a_poll():
    async def by_domain(predicate, instance, fields):
        return len(fields["domain"])

    only = resource(by_domain)
    summary = askworld.batch(model_of(only), table(500), resources=[only])
    assert (summary.spent, sum(answer.spent for answer in summary.answers)) == (7, 7)


def literal(predicate, instance, fields):
    return "a" in fields and fields.get("b", "") + fields["c"] == instance


def passes_on(predicate, instance, fields):
    return fields["a"] and literal(predicate, instance, fields)


def computed(predicate, instance, fields):
    return fields[predicate]


@pytest.mark.parametrize(
    ("function", "reads"), [(literal, {"instance", "a", "b", "c"}), (passes_on, None), (computed, None)]
)
async def test_what_a_function_reads(function, reads):
    async with open_clients([as_resource(resource(function))]) as clients:
        assert clients["only"].runner.source.reads() == reads
        one, other = (clients["only"].key_of(Request("good", "x", {"id": name})) for name in "12")
    assert (one == other) == bool(reads)


@pytest.mark.parametrize("fault", [lambda score, _: 1e6, lambda score, _: 1 - score])
def test_nothing_from_a_broken_resource_is_served_once_it_is_mended(fault):
    vendors, asked = Vendors(), queries(700)
    vendors.broken["dear"] = lambda *both: fault(*both) if vendors.calls["dear"] < 150 else both[0]
    answers = askworld.batch(model(), pd.concat([asked] * 6), resources=vendors.resources).answers
    said = [(a.instance, poll.scores["good"]) for a in answers[-700:] for poll in a.polls if poll.resource == "dear"]
    assert said
    assert max(score for _, score in said) <= 1
    assert sum((score > 0.5) == (name[0] == "t") for name, score in said) > 0.9 * len(said)


def test_a_total_cap_survives_the_output_being_moved(tmp_path):
    vendors, output = Vendors(), tmp_path / "out.jsonl"
    for overwrite, most in (False, 500), (False, 500), (True, 1000):
        askworld.batch(model(), queries(300), output, resources=vendors.resources, total_spend=500, overwrite=overwrite)
        output.rename(tmp_path / "moved.jsonl")
        assert most - 100 < vendors.bill <= most


def test_record_finishes_every_poll_through_429s(tmp_path):
    vendors, refuse = Vendors(retries=0), failing("HTTP 429", rate_limited=True)
    vendors.broken["cheap"] = lambda score, _: refuse() if vendors.calls["cheap"] in (1, 2, 20, 21, 22) else score
    summary = askworld.record(queries(60), tmp_path, resources=vendors.resources)
    assert (summary.answered, summary.spent) == (180, 60 * 14)


def test_record_fills_the_calls_of_a_batch_endpoint(tmp_path):
    sizes = []

    def endpoint(requests):
        sizes.append(len(requests))
        return [float(request.instance[0] == "t") for request in requests]

    assert askworld.record(queries(200), tmp_path, resources=[resource(endpoint, batch_size=50)]).answered == 200
    assert sizes == [50] * 4
