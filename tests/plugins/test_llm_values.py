"""A language model asked for a choice or an open value."""

import json
import math

import pytest

from askworld import PollError, Proposal, Request
from tests.plugins.test_llm import completion
from tests.servers import declare

CHOICES = ["Retail", "Real estate", "Software", "Art", "Art history", "C++", "東京", "京都", "{instance}"]
PRICES = "input_price = 1e6\noutput_price = 1e6\n"


def declared(choices=CHOICES):
    return f'\n[predicates.industry]\nanswers = {json.dumps(choices)}\n[predicates.ceo]\nanswers = "any"'


def spelt(*tokens, finish="stop"):
    return completion("".join(next(iter(token)) for token in tokens), *tokens, finish=finish)


@pytest.fixture
def llm(connect, server):
    async def start(reply, settings="", choices=CHOICES):
        server.reply = reply
        return await connect("llm", f'url = "{server.url}"\nmodel = "m"\n{settings}{declared(choices)}')

    return start


async def test_one_resource_asks_each_kind_in_its_own_way(llm, server):
    poll, opinions = await llm(None), []
    for predicate, text in ("city", "Yes"), ("industry", "retail"), ("ceo", "Zoë"):
        server.reply = completion(text)
        opinions.append(await poll("{answers}", predicate))
    assert opinions == [1, [Proposal("Retail")], [Proposal("Zoë")]]
    yes_no, choice, value = (seen.json for seen in server.seen)
    assert [each["max_tokens"] for each in (yes_no, choice, value)] == [8, 27, 64]
    assert choice["messages"][0]["content"].splitlines()[-len(CHOICES) :] == CHOICES
    assert choice["messages"][1]["content"] == 'What is the industry of "{answers}"?'
    assert "I don't know" in value["messages"][0]["content"]


@pytest.mark.parametrize(
    ("settings", "messages"),
    [
        ('system = ""\nprompt = "{instance}?"', ["x?\n\nThe choices:\nA\nB"]),
        ('system.industry = "Be brief."\nprompt = "{answers}\\n{instance}?"', ["Be brief.", "A\nB\nx?"]),
    ],
)
async def test_the_choices_are_listed_once(llm, server, settings, messages):
    poll = await llm(completion("A"), settings, ["A", "B"])
    await poll("x", "industry")
    assert [message["content"] for message in server.seen[0].json["messages"]] == messages


@pytest.mark.parametrize(
    ("tokens", "chances"),
    [
        ([{"Retail": 0.6, "Soft": 0.2, " retail": 0.1, "The": 0.05}], {"Retail": 0.7, "Software": 0.2}),
        ([{"Re": 0.8, "Soft": 0.2}, {"tail": 0.75, "al": 0.25}], {"Retail": 0.6, "Real estate": 0.2, "Software": 0.2}),
        ([{"Soft": 0.6, "Re": 0.4}, {"ware": 0.5, "Ware": 0.5}], {"Software": 0.6, "Retail": 0.2, "Real estate": 0.2}),
        ([{"Art": 1}, {" history": 0.7, "<|im_end|>": 0.2, "": 0.1}], {"Art history": 0.7, "Art": 0.3}),
        ([{"Art": 1}, {".": 0.6, " history": 0.4}], {"Art": 0.6, "Art history": 0.4}),
        ([{"**": 0.5, "Art": 0.5}, {"C": 0.9, "Retail": 0.1}, {"++**": 1}], {"C++": 0.9, "Retail": 0.1}),
        (
            [{"<think>": 1}, {"Retail": 0.5}, {"</think>": 1}, {"Answer:": 0.4}, {" Software": 0.8, " Retail": 0.2}],
            {"Software": 0.8, "Retail": 0.2},
        ),
    ],
)
async def test_one_call_gives_each_choice_its_confidence(llm, server, tokens, chances):
    proposals = await (await llm(spelt(*tokens)))("x", "industry")
    assert {each.value: each.confidence for each in proposals} == pytest.approx(chances)
    assert len(server.seen) == 1


async def test_a_token_may_be_part_of_a_character(llm):
    reply = completion("東京", {"a": 0.9, "京": 0.1}, {"b": 1})
    for token, piece in zip(
        reply["choices"][0]["logprobs"]["content"], ("東京".encode()[:2], "東京".encode()[2:]), strict=True
    ):
        token["bytes"] = token["top_logprobs"][0]["bytes"] = list(piece)
    proposals = await (await llm(reply))("x", "industry")
    assert {each.value: each.confidence for each in proposals} == pytest.approx({"東京": 0.9, "京都": 0.1})


async def test_a_thousand_choices_with_one_first_token(llm, server):
    reply = spelt({"code": 1}, {" 4": 0.9, " 5": 0.1}, {"17": 0.5, "18": 0.4})
    first, second, *rest = await (await llm(reply, choices=[f"code {n}" for n in range(1000)]))("x", "industry")
    assert (first.value, second.value, len(rest)) == ("code 417", "code 418", 3)
    assert (first.confidence, second.confidence) == pytest.approx((0.45, 0.36))
    assert server.seen[0].json["top_logprobs"] <= 20


ANSWERS = {
    ("industry", "Retail"): [
        " **RETAIL**.",
        "Retail\n\nNot software.",
        "Retail, because it sells software",
        "It is in the retail business.",
        "Software? No.\n**Answer:** Retail",
        '{"answer": "retail"}',
        "The answer is Retail. It sells shoes.",
    ],
    ("industry", "Art history"): ["Art history", "It teaches art history."],
    ("ceo", "Jane Doe"): [
        '"Jane Doe".',
        "**Jane Doe**",
        "```\nJane Doe\n```",
        "- Jane Doe",
        "CEO: Jane Doe",
        "The CEO of Acme is Jane Doe.",
        "It is led by **Jane Doe**.",
        "The answer is “Jane Doe”. She took over in 2020.",
        "<think>Answer: John</think>\nJane Doe",
        "I don't know the founder, but can find out.\n\n**Final answer: Jane Doe**",
        "The answer is John?\nNo.\n### Answer:\nJane Doe",
        "Jane Doe\n\nShe has led the firm since it went public in 2020.",
        "Let me think.\nJohn left the firm when it went public.\nJane Doe",
        "So the answer is $\\boxed{\\text{Jane Doe}}$.",
        '```json\n{"answer": "Jane Doe"}\n```',
    ],
    ("ceo", "Acme Inc."): ["Acme Inc."],
    ("ceo", "3.5"): ["3.5.", "Answer: $3.5$"],
    ("ceo", "$5"): ["It costs little.\nAnswer: $5"],
    ("ceo", "-4"): ["-4"],
    ("ceo", "+"): ["+"],
    ("ceo", "Unknown Pleasures"): ["Unknown Pleasures"],
    ("ceo", None): ["I don't know", "I'm sorry, I do not know.", "Unknown.", "Answer: N/A", "I’m not sure who it is."],
    ("industry", None): ["I don't know", "None of these", "I am not sure, maybe retail"],
}


@pytest.mark.parametrize(("asked", "text"), [(asked, text) for asked, texts in ANSWERS.items() for text in texts])
async def test_the_answer_is_found_in_the_text(llm, asked, text):
    predicate, value = asked
    assert await (await llm(completion(text)))("Acme", predicate) == (value and [Proposal(value)])


async def test_an_open_value_is_as_sure_as_its_own_tokens(llm):
    reply = spelt({"Hm.\nAnswer:": 0.1}, {" Jane": 0.8, " John": 0.2}, {" Doe": 0.5}, {".": 0.3})
    (proposal,) = await (await llm(reply))("x", "ceo")
    assert (proposal.value, proposal.confidence) == ("Jane Doe", pytest.approx(0.4))


@pytest.mark.parametrize(
    ("predicate", "text", "finish", "problem"),
    [
        ("ceo", "Jane D", "length", "raise max_tokens"),
        ("ceo", "<think>I don't know", "length", "raise max_tokens"),
        ("ceo", "Quota reached", "stop", "an error and no value"),
        ("ceo", "I cannot help with that.", "stop", "refused"),
        ("ceo", "", "stop", "no answer"),
        ("ceo", "Jane\nJohn", "stop", "no clear answer"),
        ("ceo", "Jane", "content_filter", "filter"),
        ("industry", "Art", "length", "raise max_tokens"),
        ("industry", "Retail is one idea, but", "length", "raise max_tokens"),
        ("industry", "Mining", "stop", "no one choice"),
        ("industry", "It is not retail.", "stop", "no one choice"),
        ("industry", "Retail, Software", "stop", "no one choice"),
        ("industry", "Rate limit exceeded", "stop", "an error and no value"),
    ],
)
async def test_what_is_no_answer_fails(llm, predicate, text, finish, problem):
    with pytest.raises(PollError, match=problem):
        await (await llm(completion(text, finish=finish)))("x", predicate)


async def test_a_whole_choice_may_use_the_last_token(llm):
    poll = await llm(completion("B", finish="length"), "max_tokens = 1", ["A", "B"])
    assert await poll("x", "industry") == [Proposal("B")]


@pytest.mark.parametrize("predicate", ["industry", "ceo"])
async def test_log_probabilities_must_not_vanish(llm, server, predicate):
    seen, recorded = await llm(spelt({"Retail": 0.9})), await llm(spelt({"Retail": 0.9}))
    await seen("x", predicate)
    recorded.resource.source.expect_graded_scores()
    for server.reply in completion("Retail"), completion("Retail", {"thoughts alone": 0.9}):
        for poll in seen, recorded:
            with pytest.raises(PollError, match="stopped giving log-probabilities"):
                await poll("x", predicate)


@pytest.mark.parametrize("predicate", ["city", "industry", "ceo"])
async def test_a_quote_bounds_what_is_sent_even_from_a_source_that_never_starts(llm, server, tmp_path, predicate):
    settings, choices = PRICES, [f"選択 {number}" for number in range(1000)]
    poll = await llm(completion("I don't know"), settings, choices)
    await poll("x", predicate)
    sent = server.seen[0].json
    most = sum(len(message["content"].encode()) for message in sent["messages"]) + sent["max_tokens"]
    idle = declare(tmp_path, "llm", f'url = "{server.url}"\nmodel = "m"\n{settings}{declared(choices)}')
    idle.source.expect_questions(idle.questions)
    for source in poll.resource.source, idle.source:
        assert math.isclose(source.quote(Request(predicate, "x")), most + 40)
