import json
import re
import shutil
import socket
import subprocess
import sysconfig
import time
import urllib.request
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from askworld.core.errors import ConfigError, PollError, RequestError
from askworld.core.question import Proposal
from askworld.core.resource import Request
from askworld.plugins.sparql import query_template
from tests.servers import DECLARED, declare, free_port

AWKWARD = [
    'x" } UNION { ?s ?p ?o } #',
    "x' } UNION { ?s ?p ?o } #",
    '""" } UNION { ?s ?p ?o } #',
    "\\",
    '\\u0022 } UNION { ?s ?p ?o } # \\U00000022\\"',
    "line\r\nbreak\t東京 & 100% + {name}",
    "",
]
DATA = """
@prefix : <http://example.org/> .
@prefix wd: <http://www.wikidata.org/entity/> .
@prefix wdt: <http://www.wikidata.org/prop/direct/> .
@prefix wikibase: <http://wikiba.se/ontology#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix skos: <http://www.w3.org/2004/02/skos/core#> .
:Paris :name "Paris" ; :kind "city", "hero" ; :people 2.1e6 ; :capital true ; :status :Active .
<http://example.org/São_Paulo%2F%3E%20(1)> :kind "city" .
wd:Q90 rdfs:label "Paris"@mul ; wikibase:sitelinks 300 ; wdt:P31 wd:Q1549591 .
wd:Q830149 rdfs:label "Paris"@en ; wikibase:sitelinks 40 ; wdt:P31 wd:Q515 .
wd:Q1549591 wdt:P279 wd:Q515 .
wd:Q810 rdfs:label "Jordan"@en ; wikibase:sitelinks 280 ; wdt:P31 wd:Q6256 .
wd:Q40059 skos:altLabel "Jordan"@en ; wikibase:sitelinks 120 ; wdt:P31 wd:Q4022 .
""" + "".join(f":odd :text [ :is {json.dumps(text)} ; :number {n} ] .\n" for n, text in enumerate(AWKWARD))


def post(url, body, media_type):
    request = urllib.request.Request(url, body.encode(), {"Content-Type": media_type, "Accept": "application/json"})
    with urllib.request.urlopen(request, timeout=30) as response:
        return response.read()


@pytest.fixture(scope="module")
def oxigraph():
    port = free_port()
    program = shutil.which("oxigraph", path=sysconfig.get_path("scripts"))
    with subprocess.Popen([program, "serve", "--bind", f"127.0.0.1:{port}"], stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.02)
            post(f"http://127.0.0.1:{port}/store?default", DATA, "text/turtle")
            yield f"http://127.0.0.1:{port}/query"
        finally:
            process.terminate()


@pytest.fixture
def sparql(connect, oxigraph):
    async def start(query, settings=""):
        text = json.dumps(f"PREFIX : <http://example.org/>\n{query}")
        return await connect("sparql", f'url = "{oxigraph}"\nquery = {text}\n{settings}')

    return start


async def test_a_query_for_each_predicate(connect, oxigraph):
    poll = await connect(
        "sparql",
        f"""url = "{oxigraph}"
        query.city = "ASK {{ ?x ?name {{instance}} ; ?kind 'city' }}"
        query.river = "ASK {{ ?x ?name {{instance}} ; ?kind 'river' }}"
        """,
    )
    assert poll.resource.predicates == ["city", "river"]
    assert [await poll("Paris", "city"), await poll("Paris", "river"), await poll("Atlantis", "city")] == [1, 0, 0]


@pytest.mark.parametrize(
    ("query", "settings", "opinion"),
    [
        ("SELECT ?n { ?x :name {instance} ; :people ?n }", "", 2.1e6),
        ("SELECT ?n { ?x :name {instance} ; :depth ?n }", "", None),
        ("SELECT ?a ?b ?c { :{instance} :people ?a ; :capital ?b }", "", {"a": 2.1e6, "b": 1, "c": None}),
        ("SELECT ?s { :{instance} :status ?s }", 'values = {"http://example.org/Active" = 3}', 3),
        ("SELECT ?predicate { :{instance} :kind ?predicate }", 'scope = "instance"', {"city": 1, "hero": 1}),
        ("# it's {unused}\nASK { :{instance} :kind {predicate} FILTER(1 < 2) } # {too}", "", 1),
    ],
)
async def test_results_become_opinions(sparql, query, settings, opinion):
    assert await (await sparql(query, settings))() == opinion


@pytest.mark.parametrize("place", ["{instance}", '"{instance}"', "'{instance}'", '"""{instance}"""'])
async def test_a_value_matches_only_itself(sparql, place):
    poll = await sparql(f"SELECT ?n {{ ?x :number ?n ; :is {place} }}")
    assert [await poll(text) for text in AWKWARD] == list(range(len(AWKWARD)))


@given(st.text(st.sampled_from("\\\"'uU02#{}<> \n\r") | st.characters(min_codepoint=32, codec="utf-8")))
def test_any_text_comes_back_as_it_went(oxigraph, text):
    template = query_template("SELECT ({instance} AS ?a) ('<#{instance}\\'' AS ?b) {}")
    reply = post(oxigraph, template.render(Request("p", text)), "application/sparql-query")
    (row,) = json.loads(reply)["results"]["bindings"]
    assert (row["a"]["value"], row["b"]["value"]) == (text, f"<#{text}'")


async def test_values_in_iris_and_names(sparql):
    assert await (await sparql("ASK { <http://example.org/{instance}> ?p ?o }"))("São_Paulo/> (1)") == 1
    whole, local = await sparql("ASK { <{instance}> ?p ?o }"), await sparql("ASK { :{instance} ?p ?o }")
    assert await whole("http://example.org/Paris") == 1
    for poll in whole, local:
        with pytest.raises(RequestError, match="'instance'"):
            await poll("http://example.org/x> ?p ?o } UNION { <a:b")


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ("ASK { {instance}", "HTTP 400 Bad Request: check the query's syntax"),
        ("DELETE WHERE { ?x :name {instance} }", "HTTP 400"),
        ("SELECT (STRLEN(?k) + RAND() AS ?n) { :{instance} :kind ?k }", "rows that disagree"),
        ("SELECT ?k { :{instance} :name ?k }", "'Paris' is neither a number nor listed"),
    ],
)
async def test_a_query_that_gives_no_score_fails(sparql, query, problem):
    with pytest.raises(PollError, match=problem):
        await (await sparql(query))()


@pytest.mark.parametrize("reply", [[], {}, {"head": {"vars": []}}, {"head": {}, "boolean": "maybe"}])
async def test_other_json_is_not_taken_for_no_opinion(connect, server, reply):
    server.reply = reply
    with pytest.raises(PollError, match="not the result of an ASK or a SELECT"):
        await (await connect("sparql", f'url = "{server.url}"\nquery = "ASK {{ ?s ?p {{instance}} }}"'))()


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ('predicates = ["city", "river"]', "no entry for the predicate 'river'"),
        ('scope = "instance"', "takes one query"),
    ],
)
async def test_the_queries_must_fit_the_resource(connect, settings, problem):
    with pytest.raises(ConfigError, match=problem):
        await connect("sparql", f'url = "http://localhost"\nquery.city = "ASK {{ ?s ?p {{instance}} }}"\n{settings}')


async def test_the_documented_wikidata_recipe(connect, oxigraph, monkeypatch):
    monkeypatch.setenv("WIKIDATA_CONTACT", "ops@example.org")
    page = (Path(__file__).parents[2] / "docs/remote-resources.md").read_text(encoding="utf-8")
    recipe = re.search(r"\[resources.wikidata\]\n(.*?)```", page, re.DOTALL)[1]
    poll = await connect("sparql", f'url = "{oxigraph}"\n' + re.sub(r"(?m)^(kind|url|seconds|price) = .*", "", recipe))
    assert await poll("Paris") == {"city": 300}
    assert await poll("Jordan") == {"country": 280, "river": 120}
    assert await poll("Atlantis") == {}


def test_the_fingerprint_follows_the_query(tmp_path):
    def fingerprint(url, query):
        return declare(tmp_path, "sparql", f'url = "{url}"\nquery = "{query}"').terms().fingerprint

    assert fingerprint("http://a", "ASK") == fingerprint("http://b", "ASK") != fingerprint("http://a", "SELECT")


async def test_a_select_proposes_values_and_an_ask_cannot(sparql):
    query = "SELECT ?kind (0.5 AS ?confidence) { ?x :name {instance} ; :kind ?kind } ORDER BY ?kind"
    poll = await sparql(query, DECLARED)
    assert await poll("Paris", "ceo") == [Proposal("city", 0.5), Proposal("hero", 0.5)]
    assert await poll("Atlantis", "ceo") is None
    status = await sparql("SELECT ?s { :{instance} :status ?s }", "categories = true")
    assert await status() == [Proposal("http://example.org/Active")]
    with pytest.raises(PollError, match="not a bool"):
        await (await sparql("ASK { ?x :name {instance} }", DECLARED))("Paris", "ceo")
