"""Tables of facts that propose values."""

import pytest

from askworld import ConfigError, DataError, Proposal
from tests.plugins.test_facts import words
from tests.servers import DECLARED

FACTS = """subject,predicate,object,confidence,label
Acme Stores,CEO,Zoë O'Neil,0.9,yes
Acme Stores,ceo,Old Boss,0.4,yes
Acme Stores,ceo,Nobody,1,no
Acme Stores,retail,,0.8,yes
Acme Stores,listed,,1,yes
Acme Stores,owns,Shop,1,yes
"""
CEOS = [Proposal("Zoë O'Neil", 0.9), Proposal("Old Boss", 0.4)]


@pytest.fixture
def facts(connect, tmp_path):
    async def start(kind, settings="", table=FACTS, declared=DECLARED):
        (tmp_path / "facts.csv").write_text(table, encoding="utf-8")
        return await connect(kind, f'path = "facts.csv"\n{settings}{declared}')

    return start


@pytest.mark.parametrize("kind", ["kb", "ckb"])
async def test_objects_and_categories_are_proposed_beside_scores(facts, kind):
    poll = await facts(kind)
    assert [await poll("ACME stores", about) for about in ("ceo", "industry", "listed")] == [
        CEOS,
        [Proposal("Retail", 0.8)],
        1,
    ]
    assert await poll("x", "owns", subject="Acme Stores", object="shop") == 1
    assert await poll("Other", "ceo") is None
    whole = await (await facts(kind, 'scope = "instance"'))("Acme Stores")
    assert whole == {"ceo": CEOS, "industry": [Proposal("Retail", 0.8)], "retail": 0.8, "listed": 1}


async def test_a_near_match_is_less_sure(facts):
    first, _ = await (await facts("ckb", 'field = "name"'))("id", "ceo", name="Acme Store")
    assert first.value == "Zoë O'Neil" and 0.8 < first.confidence < 0.9


async def test_an_open_value_is_a_category_only_if_the_config_says_so(facts):
    table = "instance,predicate\nParis,city\n"
    assert await (await facts("kb", "", table))("Paris", "ceo") is None
    assert await (await facts("kb", 'category = "ceo"', table))("Paris", "ceo") == [Proposal("city", 1)]
    with pytest.raises(ConfigError, match="declare the answers of 'kind'"):
        await facts("kb", 'category = "kind"', table)


async def test_one_table_is_cached_for_a_value_and_for_a_yes_no_relation(facts, tmp_path):
    stamps = []
    for _ in range(2):
        assert await (await facts("kb", declared=""))("x", "ceo", subject="Acme Stores", object="old boss") == 0.4
        assert await (await facts("kb"))("Acme Stores", "ceo") == CEOS
        stamps.append({path: path.stat().st_mtime_ns for path in tmp_path.glob("*-cache/*")})
    assert stamps[0] == stamps[1] != {}


async def test_a_label_is_a_value_only_where_the_predicate_takes_one(facts):
    table = "instance,predicate,label\nAcme,ceo,No\nAcme,listed,no\n"
    assert await (await facts("kb", 'scope = "instance"', table))("Acme") == {"ceo": [Proposal("No", 1)], "listed": 0}
    with pytest.raises(DataError, match="line 4"):
        await facts("kb", "", table + "Acme,big,very\n")


@pytest.mark.parametrize("row", ["{},{},yes", "{},industry,{}"], ids=["categories", "labels"])
async def test_spelling_proposes_the_likeliest_choice(facts, row):
    endings = {"Retail": "mart", "Software": "soft"}
    rows = [row.format(name, choice) for choice, ending in endings.items() for name in words(60, len(choice), ending)]
    poll = await facts("cmc", "", "\n".join(["instance,predicate,label", *rows]))
    for choice, ending in endings.items():
        first, second = await poll(f"zork{ending}", "industry")
        assert first.value == choice and first.confidence > 0.5 > second.confidence
    assert await poll("zorkmart", "ceo") is None
