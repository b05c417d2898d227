import random
from collections import Counter

import pandas as pd
import pytest

import askworld
from askworld import ConfigError, Proposal, RequestError
from askworld.plugins.field import Field
from askworld.testing import check_resource
from tests.servers import DECLARED

COUNTRIES = ["GB", "IE", "FR", "US", "BR", "JP"]
COVERED = {"GB", "IE"}
PREDICATES = {"industry": ["Retail", "Software", "Energy", "Mining"], "ceo": "any"}


@pytest.mark.parametrize(
    ("settings", "cell", "opinion"),
    [
        ("", " GB ", {"x": Proposal("GB")}),
        ("", "1,200.5", {"x": 1200.5}),
        ("", " ", {"x": None}),
        ("categories = true", "02134", {"x": Proposal("02134")}),
        ('about = "ceo"', "50", {"ceo": Proposal("50")}),
    ],
)
async def test_a_cell_is_a_category_a_score_or_a_value(connect, settings, cell, opinion):
    poll = await connect("field", f'field = "x"\n{settings}{DECLARED}')
    assert await poll(x=cell) == opinion
    with pytest.raises(RequestError, match="no field 'x'"):
        await poll(y=cell)


@pytest.mark.parametrize(
    ("settings", "problem"), [('field = "Label"', "no query has"), ('field = "x"\npredicates = ["ceo"]', "key 'about'")]
)
async def test_settings_that_would_give_nothing_are_refused(connect, settings, problem):
    with pytest.raises(ConfigError, match=problem):
        await connect("field", settings)


async def test_it_keeps_the_contract_whatever_is_asked():
    resource = askworld.Resource("old", Field("old", about="industry"), seconds=0, scope="instance")
    report = await check_resource(resource, [("listed", "x", {"old": "retail"})], predicates=PREDICATES)
    assert report.ok and ("choices", "ok") in [finding[:2] for finding in report.findings], report


def truth(predicate, firm):
    luck = random.Random(predicate + firm)
    return {"industry": luck.choice(PREDICATES["industry"]), "ceo": f"Zoë {firm}", "listed": luck.random() < 0.5}[
        predicate
    ]


def firms(count, tag, predicate):
    names = [f"{tag}{number}" for number in range(count)]
    rows = [(name, predicate, truth(predicate, name), random.Random(name).choice(COUNTRIES)) for name in names]
    return pd.DataFrame(rows, columns=["instance", "predicate", "label", "country"])


def vendors(calls):
    async def registry(predicate, firm, fields):
        calls[fields["country"]] += 1
        return truth(predicate, firm) if fields["country"] in COVERED else None

    async def broker(predicate, firm):
        return truth(predicate, firm if random.Random(f"{firm}?").random() < 0.85 else f"other {firm}")

    return [
        askworld.Resource(each.__name__, each, seconds=0.005, price=price)
        for each, price in ((registry, 2), (broker, 5))
    ]


@pytest.mark.parametrize("predicate", ["industry", "ceo", "listed"])
def test_a_registry_is_called_only_for_the_countries_that_it_covers(tmp_path, predicate):
    (tmp_path / "askworld.toml").write_text('[resources.country]\nkind = "field"\nfield = "country"')
    calls, declared = Counter(), {name: each for name, each in PREDICATES.items() if name == predicate}
    resources = [*askworld.read_config(tmp_path / "askworld.toml"), *vendors(calls)]
    askworld.record(firms(600, "l", predicate), tmp_path / "recording", resources=resources, predicates=declared)
    model, table = askworld.train(tmp_path / "recording"), firms(300, "q", predicate)
    covered = table.country.isin(COVERED)
    for budget in {}, {"mean_spend": 4}:
        calls.clear()
        answers = askworld.batch(model, table, resources=resources, **budget).answers
        assert set(calls) == COVERED
        assert (pd.Series([answer.value for answer in answers]) == table.label)[covered].mean() > 0.97
    with askworld.open(model, resources=resources) as world:
        for country in COUNTRIES:
            polled = {poll.resource for poll in world.ask(predicate, "new", fields={"country": country}).polls}
            assert ("registry" in polled) == (country in COVERED)


def test_a_stale_column_proposes_a_value_for_nothing(tmp_path):
    table = firms(400, "l", "ceo")
    table["old_ceo"] = [label if number % 4 else f"Former {number}" for number, label in enumerate(table.label)]
    resources = [askworld.Resource("crm", Field("old_ceo", about="ceo"), seconds=0), vendors(Counter())[1]]
    askworld.record(table, tmp_path, resources=resources, predicates={"ceo": "any"})
    with askworld.open(askworld.train(tmp_path), resources=resources) as world:
        answer = world.ask("ceo", "new", fields={"old_ceo": "Ann"}, max_spend=0)
    assert (answer.value, answer.spent, answer.probability) == ("Ann", 0, pytest.approx(0.75, abs=0.1))
