import os
import random
import shutil
import string
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from askworld import ConfigError, DataError, PollError, Request, Resource
from askworld.plugins.ckb import CandidateKnowledgeBase, similarity
from askworld.plugins.cmc import SpellingClassifier
from askworld.plugins.facts import index, trigrams
from askworld.plugins.facts.keys import fact_key
from askworld.plugins.facts.table import normalised
from askworld.plugins.kb import KnowledgeBase

CITIES = "instance,predicate\nSão Paulo,city\nGeorgia,country\nGeorgia,state\nNA,code\n007,agent\n東京,city\n"
RELATIONS = "subject,predicate,object\nParis,capital_of,France\nParis,city,\nInternational Business Machines,in,USA\n"


@pytest.fixture
def opened(tmp_path):
    """Start a source on a table, given as text or as a DataFrame, and return a way to poll it."""

    async def start(kind, table=None, **settings):
        if isinstance(table, str):
            (tmp_path / "facts.csv").write_text(table, encoding="utf-8")
        source = kind(table if isinstance(table, pd.DataFrame) else tmp_path / "facts.csv", **settings)
        await source.start(Resource("facts", source, seconds=0, price=0))
        return lambda predicate, instance, **fields: source.poll(Request(predicate, instance, fields))

    return start


def words(count, seed=0, ending=""):
    rng = random.Random(seed)
    return ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(5, 12))) + ending for _ in range(count)]


@pytest.mark.parametrize(
    ("one", "other"),
    [("São  Paulo ", "SAO_PAULO"), ("U.S.A.", "usa"), ("Côte d’Ivoire", "cote d'ivoire"), ("Łódź", "Lodz")],
)
def test_spellings_of_one_name_are_alike(one, other):
    assert normalised(one) == normalised(other)


@pytest.mark.parametrize(
    "names",
    [
        ["St. Louis", "st louis", "St._Louis"],
        ["U.S.A.", "U.S.A", "usa"],
        ["J.R.R. Tolkien", "JRR Tolkien"],
        ["Washington, D.C.", "Washington,_D.C.", "washington dc"],
        ["Ph.D.", "PhD"],
        ["Winston-Salem", "Winston Salem"],
        ["Apollo 11", "APOLLO_11"],
        ["Amazon.com, Inc.", "amazon.com inc"],
        ["WWW.Bank.example", "www.bank.example."],
        ["F-16 (São Paulo)", "f-16_sao_paulo"],
    ],
)
def test_idle_punctuation_gives_one_key(names):
    assert len(set(map(fact_key, names))) == 1


def test_addresses_and_ids_that_differ_in_punctuation_have_their_own_keys():
    names = """www.bank.example wwwbank.example www-bank.example www_bank.example www.bänk.example t.co tco
        a.b@mail.example ab@mail.example a-b@mail.example a_b@mail.example a'b@mail.example a.b.example ab.example
        1.2.3 1.23 1.2-3 1.2_3 v.1 v1 1.0.rc1 1.0rc1 1.0.a.1 1.0.a1 AB-12 AB_12 AB:12 AB.12 AB12 fe80::1 fe80:1
        http://host/a-b http://host/a_b""".split()  # noqa: SIM905
    assert len(set(map(fact_key, names))) == len(names)


def test_different_names_stay_apart():
    names = ["C", "C++", "C#", "3.5", "35", "-35", "A-", "A", "か", "が", "कल", "काल", "()", ",", ".net", "net"]
    assert len(set(map(normalised, names))) == len(names)


@pytest.mark.parametrize("kind", [KnowledgeBase, CandidateKnowledgeBase])
class TestLookup:
    async def test_listed_facts_score_and_others_get_no_opinion(self, opened, kind):
        poll = await opened(kind, CITIES)
        asked = ("city", "sao paulo"), ("code", "NA"), ("agent", "007"), ("city", "東京"), ("agent", "7"), ("x", "NA")
        assert [await poll(*query) for query in asked] == [1, 1, 1, 1, None, None]
        assert await poll(None, "georgia") == {"country": 1, "state": 1}
        assert [await poll(None, name) for name in ("Atlantis", "", "\ud800", "x" * 100_000)] == [None] * 4

    async def test_a_lookalike_domain_is_no_exact_match(self, opened, kind):
        poll = await opened(kind, "instance,predicate\nwww.bank.example,safe\n")
        assert await poll("safe", "WWW.bank.example") == 1
        assert await poll("safe", "wwwbank.example") != 1

    async def test_a_predicates_case_does_not_hide_its_facts(self, opened, kind):
        poll = await opened(kind, "instance,predicate\nLima,City\nOslo,city\n")
        assert [await poll("city", name) for name in ("Lima", "Oslo")] == [1, 1]

    async def test_confidences_and_labels_are_the_scores(self, opened, kind):
        poll = await opened(kind, "instance,predicate,confidence,label\na,p,0.7,yes\nA,p,0.4,yes\nb,p,1,no\n")
        assert [await poll("p", name) for name in "ab"] == [0.7, 0]

    async def test_relations_are_asked_through_fields(self, opened, kind):
        poll = await opened(kind, RELATIONS)
        assert await poll("capital_of", "q1", subject="paris", object="FRANCE") == 1
        assert await poll("capital_of", "q1", subject="France", object="Paris") is None
        assert await poll("in", "q2", subject="International Business Machines", object="UK") is None
        assert await poll(None, "Paris", subject="Paris", object="France") == {"city": 1, "capital_of": 1}
        with pytest.raises(PollError, match="no field 'subject'"):
            await poll("capital_of", "Paris")

    async def test_a_field_can_stand_for_the_instance_and_a_frame_for_the_file(self, opened, kind):
        poll = await opened(kind, pd.DataFrame({"instance": ["Acme"], "predicate": ["firm"]}), field="name")
        assert await poll("firm", "c-17", name="ACME") == 1

    async def test_the_cache_is_reused_until_the_table_changes(self, opened, kind, tmp_path):
        await opened(kind, CITIES)
        (cache,), table = tmp_path.glob("*-cache/*.names.npy"), tmp_path / "facts.csv"
        built, written = cache.stat(), table.stat()
        await opened(kind)
        assert cache.stat().st_ino == built.st_ino
        table.write_text(CITIES.replace("007", "123"), encoding="utf-8")
        os.utime(table, ns=(written.st_atime_ns, written.st_mtime_ns))
        assert await (await opened(kind))("agent", "123") == 1
        assert not cache.exists()

    async def test_a_truncated_cache_is_rebuilt(self, opened, kind, tmp_path):
        await opened(kind, CITIES)
        (cache,) = tmp_path.glob("*-cache/*.text_starts.npy")
        whole = cache.read_bytes()
        for size in 0, 100, 130, len(whole) - 1:
            cache.write_bytes(whole[:size])
            assert await (await opened(kind))("code", "NA") == 1
            assert cache.read_bytes() == whole

    async def test_a_cache_that_is_pickled_incomplete_or_of_the_old_format_is_rebuilt(self, opened, kind, tmp_path):
        await opened(kind, CITIES)
        (cache,) = tmp_path.glob("*-cache/*.score.npy")
        whole = cache.read_bytes()

        def make_old():
            shutil.rmtree(cache.parent)
            cache.parent.write_bytes(b"askworld kb cache 1 0123\n")

        for damage in lambda: np.save(cache, np.array([print])), cache.unlink, make_old:
            damage()
            assert await (await opened(kind))("code", "NA") == 1
            assert cache.read_bytes() == whole


@given(st.dictionaries(st.text(min_size=1).filter(str.strip), st.sampled_from("pq"), min_size=1))
def test_the_index_finds_every_key_of_any_text(facts):
    keys, arrays = index.index_facts(pd.DataFrame({"instance": list(facts), "predicate": list(facts.values())}))
    found = index.FactIndex(arrays)
    assert [found.key(number) for number in range(len(keys))] == keys
    assert all(predicate in found.scores(found.find(fact_key(name))) for name, predicate in facts.items())


async def test_names_with_the_same_hash_are_told_apart(opened):
    assert index.name_hash("plumless") == index.name_hash("buckeroo")
    poll = await opened(KnowledgeBase, "instance,predicate\nplumless,a\nbuckeroo,b\n")
    assert [await poll(None, name) for name in ("plumless", "buckeroo")] == [{"a": 1}, {"b": 1}]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (None, "there is no file at"),
        ("name,predicate\na,b\n", "needs a column 'instance'"),
        ("instance,predicate\n", "no facts"),
        ("instance,predicate,confidence\na,b,85\n", "line 2: confidence is 85; it must be from 0 to 1"),
        (CITIES, "more than 3 rows"),
    ],
)
async def test_a_bad_table_is_refused(opened, monkeypatch, tmp_path, table, message):
    monkeypatch.setattr(index, "MAX_FACTS", 3)
    with pytest.raises(DataError, match=message):
        await opened(KnowledgeBase, table)
    assert not list(tmp_path.glob("*-cache"))


async def test_ckb_scores_confidence_times_similarity(opened):
    poll = await opened(
        CandidateKnowledgeBase, "instance,predicate,confidence\nParis,city,0.5\nAda Lovelace,person,1\n"
    )
    assert await poll("city", "Paxis") == pytest.approx(0.5 * 0.8)
    assert await poll("person", "Lovelace, Ada") == 1
    assert await poll("city", "Pisa") is None
    with pytest.raises(ConfigError, match="min_similarity"):
        CandidateKnowledgeBase("facts.csv", min_similarity=80)


async def test_ckb_agrees_with_a_scan_of_every_name(opened, monkeypatch):
    monkeypatch.setattr(trigrams, "CHUNK_KEYS", 700)
    names = words(3000)
    poll = await opened(CandidateKnowledgeBase, pd.DataFrame({"instance": names, "predicate": "p"}))
    for name in names[:30]:
        for typo in name[1:], f"{name[:2]}#{name[3:]}", f"{name}s":
            assert await poll("p", typo) == pytest.approx(max(similarity(typo, other) for other in names), abs=1e-6)


async def test_cmc_learns_spellings_and_serves_without_scikit_learn(opened, tmp_path):
    rows = [f"{name},{kind}" for kind, end in (("town", "ville"), ("drug", "mab")) for name in words(80, end, end)]
    poll = await opened(SpellingClassifier, "\n".join(["instance,predicate", *rows]))
    scores = await poll(None, "smallville")
    assert scores["town"] > 0.6 > 0.4 > scores["drug"]
    assert await poll("planet", "smallville") is None
    script = (
        "from askworld.plugins.cmc import *; SpellingClassifier('facts.csv').load(); import sys; print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not {"sklearn", "scipy"} & set(modules.stdout.split())


async def test_cmc_never_scores_a_name_with_a_classifier_that_saw_it(opened):
    names = words(200)
    table = pd.DataFrame({"instance": names, "predicate": "p", "label": [True, False] * 100})
    flipped = table.assign(label=table.label ^ (table.instance == names[0]))
    before, after = await opened(SpellingClassifier, table), await opened(SpellingClassifier, flipped)
    for spelling in names[0], names[0].upper():
        assert await before("p", spelling) == await after("p", spelling)
    assert [await before("p", name) for name in names] != [await after("p", name) for name in names]


async def test_cmc_needs_two_classes_outside_the_test_split(opened):
    table = pd.DataFrame({"instance": words(40), "predicate": ["p", "q"] * 20, "split": ["train", "test"] * 20})
    with pytest.raises(DataError, match="nothing to learn from"):
        await opened(SpellingClassifier, table)
