import asyncio
import math

import pytest
from aiohttp import web

from askworld.core.errors import ConfigError, PollError
from askworld.core.resource import Priced
from tests.servers import declare


def completion(text, *tokens, finish="stop"):
    """A chat completion as the API's specification has it. A token is its likeliest spellings, the chosen one first."""

    def entry(token, chance):
        return {"token": token, "logprob": math.log(chance), "bytes": list(token.encode())}

    content = [
        entry(*next(iter(token.items()))) | {"top_logprobs": [entry(*item) for item in token.items()]}
        for token in tokens
    ]
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": text, "refusal": None},
        "logprobs": {"content": content, "refusal": None} if tokens else None,
        "finish_reason": finish,
    }
    usage = {"prompt_tokens": 30, "completion_tokens": 2, "total_tokens": 32}
    return {"id": "c", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice], "usage": usage}


def error(status, message, *, param=None, code=None):
    body = {"message": message, "type": "invalid_request_error", "param": param, "code": code}
    return web.json_response({"error": body}, status=status)


@pytest.fixture
def llm(connect, server):
    server.reply = completion("Yes")

    async def start(settings="", path="/v1"):
        return await connect("llm", f'url = "{server.url}{path}"\nmodel = "small"\n{settings}')

    return start


async def test_options_that_turn_log_probabilities_off_ask_for_no_top_ones(llm, server):
    assert await (await llm("options = {logprobs = false}"))() == 1
    assert "top_logprobs" not in server.seen[0].json


@pytest.mark.parametrize("path", ["/v1?v=2", "/v1/?v=2", "/v1/chat/completions?v=2"])
async def test_the_request_follows_the_specification(llm, server, monkeypatch, path):
    monkeypatch.setenv("KEY", "sk-1")
    await (await llm('api_key = "${KEY}"\noptions = {seed = 1}', path))('Pa"}ris ${KEY}')
    (seen,) = server.seen
    assert (seen.target, seen.headers["Authorization"]) == ("/v1/chat/completions?v=2", "Bearer sk-1")
    assert seen.json == {
        "model": "small",
        "messages": [
            {"role": "system", "content": "Answer with one word: yes or no."},
            {"role": "user", "content": 'Is "Pa"}ris ${KEY}" a city?'},
        ],
        "temperature": 0,
        "max_tokens": 8,
        "logprobs": True,
        "top_logprobs": 5,
        "seed": 1,
    }


async def test_a_prompt_for_each_predicate_and_no_unnamed_key(llm, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-1")
    poll = await llm('system = ""\nlogprobs = false\nprompt.city = "A?{name}"\nprompt.river = "B?{instance}"')
    await poll("Seine", "river")
    assert poll.resource.predicates == ["city", "river"]
    assert server.seen[0].json["messages"] == [{"role": "user", "content": "B?Seine"}]
    assert "logprobs" not in server.seen[0].json
    assert "Authorization" not in server.seen[0].headers


@pytest.mark.parametrize(
    ("tokens", "score"),
    [
        ([{"Yes": 0.5, "No": 0.2, " yes": 0.1, "Not": 0.1}], 0.75),
        ([{"**": 0.9, "No": 0.1}, {"No": 0.8, "YES": 0.2}, {"**": 1}], 0.2),
        ([{"Answer": 1}, {":": 1}, {" no": 0.6, " yes": 0.4}], 0.4),
        ([{"<think>": 1}, {"no": 0.9, "yes": 0.1}, {"</think>": 1}, {"\n": 1}, {"Yes": 0.7, "No": 0.3}], 0.7),
        ([{"The": 0.6, "Yes": 0.3, "No": 0.1}, {" city": 1}], 0.75),
        ([{"Yes": 0.99}], 0.99),
        ([{"No": 0.3}], 1 / 3),
        ([{"There": 1}, {" is": 1}, {" no": 0.9, " yes": 0.1}, {" doubt": 1}], None),
    ],
)
async def test_the_score_comes_from_the_log_probabilities(llm, server, tokens, score):
    server.reply = completion("".join(next(iter(token)) for token in tokens), *tokens)
    assert await (await llm())() == pytest.approx(score)


async def test_the_tokens_of_hidden_thoughts_are_not_scored(llm, server):
    server.reply = completion("Yes", {"No": 0.9, "Yes": 0.1}, {" wait": 1})
    assert await (await llm())() == 1


@pytest.mark.parametrize(
    ("texts", "score"),
    [
        (["Yes", "yes.", " **YES**", "Yes, it is", "Yes it is", "The answer is: yes", "<think>no</think>\nYes"], 1),
        (["No", "no.", "No, Paris is not", "No it is not", "Answer: No\nBecause", "No - a river"], 0),
        (["Not sure", "No idea", "No-one knows", "Yes or no", "yes/no", "Yesterday", "I know", "I can't tell"], None),
    ],
)
async def test_without_them_it_comes_from_the_text(llm, server, texts, score):
    poll, scores = await llm(), {}
    for text in texts:
        server.reply = completion(text)
        scores[text] = await poll()
    assert scores == dict.fromkeys(texts, score)


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (completion(None, finish="length"), "raise max_tokens"),
        (completion("<think>Yes, but", finish="length"), "raise max_tokens"),
        ({"choices": []}, "not a chat completion"),
    ],
)
async def test_a_response_without_an_answer_fails(llm, server, reply, problem):
    server.reply = reply
    with pytest.raises(PollError, match=problem):
        await (await llm())()


def altered(**fields):
    return {"choices": [completion("No")["choices"][0] | fields]}


@pytest.mark.parametrize(
    ("reply", "retry", "refused"),
    [
        ({"error": {"message": "sk-1"}}, False, False),
        ({"error": {"code": 429, "message": "sk-1"}}, True, False),
        ({"error": {"code": 429, "type": "insufficient_quota"}}, False, False),
        ({"error": {"code": 403, "message": "Your input was flagged"}}, False, True),
        (completion("No") | {"error": {"code": 502}}, True, False),
        (altered(error={"code": 502}), True, False),
        (altered(finish_reason="error"), True, False),
        (altered(finish_reason="content_filter"), False, True),
        (altered(message={"content": None, "refusal": "Not that."}), False, True),
        (completion(""), True, False),
        (completion(None), True, False),
        (completion("[THINK]Yes, but"), True, False),
        (completion("Rate limit exceeded, try again later"), True, False),
        (completion("I can't help with that.", {"I": 0.8, "No": 0.2}), False, True),
        (completion("Okay, so I need to", finish="length"), False, True),
        (lambda _: error(400, "Filtered", code="content_filter"), False, True),
        (lambda _: error(400, "Too long", code="context_length_exceeded"), False, True),
        (lambda _: error(400, "Your credit balance is too low"), False, False),
        (lambda _: error(404, "No such model"), False, False),
    ],
)
async def test_what_is_no_answer_says_whose_fault_it_is(llm, server, reply, retry, refused):
    server.reply = reply
    with pytest.raises(PollError) as caught:
        await (await llm())()
    assert (caught.value.retry, caught.value.refused_request) == (retry, refused)
    assert "sk-1" not in str(caught.value)


async def test_a_trace_of_no_among_other_words_is_no_score(llm, server):
    server.reply = completion("Hmm", {"Hmm": 0.999, "No": 5e-5})
    assert await (await llm())() is None


@pytest.mark.parametrize(
    "content",
    [
        [{"type": "thinking", "text": "No"}, {"type": "text", "text": "Yes"}],
        [{"type": "thinking", "thinking": [{"type": "text", "text": "No"}], "text": None}, "Yes"],
        [{"text": "No", "thought": True}, {"type": "output_text", "text": "Yes"}],
        "[THINK]No.[/THINK]Yes",
        "<thought>No.</thought> Yes",
        "No, wait.</think>\n\nYes",
        "◁think▷No.◁/think▷Yes",
        "<seed:think>No.</seed:think><answer>Yes</answer>",
        "<|begin_of_thought|>No.<|end_of_thought|>\n<|begin_of_solution|>Yes",
        "<|channel|>analysis<|message|>No.<|end|><|start|>assistant<|channel|>final<|message|>Yes",
    ],
)
async def test_thoughts_are_passed_over_in_any_form(llm, server, content):
    server.reply = completion(content)
    assert await (await llm())() == 1


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize("later", [completion("Yes"), lambda _: error(400, "Unsupported", param="logprobs")])
async def test_log_probabilities_must_not_stop_coming(llm, server, recorded, later):
    poll, graded = await llm(), completion("Yes", {"Yes": 0.9, "No": 0.1})
    server.reply = graded
    poll.resource.source.expect_graded_scores() if recorded else await poll()
    server.reply = later
    with pytest.raises(PollError, match="stopped giving log-probabilities") as caught:
        await poll()
    assert not caught.value.refused_request
    server.reply = graded
    assert await poll() == pytest.approx(0.9)
    assert server.seen[-1].json["logprobs"]


@pytest.mark.parametrize(
    ("status", "code", "retry"),
    [(429, "insufficient_quota", False), (429, "rate_limit_exceeded", True), (401, "invalid_api_key", False)],
)
async def test_errors_give_their_code_and_message_but_no_key(llm, server, status, code, retry):
    server.reply = lambda _: error(status, "Incorrect API key provided: sk-ab****yz", code=code)
    with pytest.raises(PollError, match=rf"HTTP {status}.*Incorrect API key provided: \*\*\*; {code}") as caught:
        await (await llm())()
    assert (caught.value.retry, caught.value.rate_limited) == (retry, status == 429)


async def test_refused_options_are_dropped_by_free_attempts(llm, server):
    async def strict(request):
        body = await request.json()
        if "logprobs" in body:
            return error(403, "You are not allowed to request logprobs from this model")
        refused = [name for name in ("max_tokens", "temperature") if name in body]
        return error(400, "Unsupported", param=refused[0]) if refused else completion("No")

    server.reply = strict
    poll = await llm()
    for _ in range(3):
        failures = await asyncio.gather(poll(), poll(), return_exceptions=True)
        assert [(failure.adapted, failure.price) for failure in failures] == [(True, 0)] * 2
    assert await poll() == 0
    assert len(server.seen) == 7
    assert server.seen[-1].json.keys() == {"model", "messages", "max_completion_tokens"}


@pytest.mark.parametrize("instance", ["logprobs", "a long text"])
async def test_one_odd_instance_does_not_change_the_options(llm, server, instance):
    poll = await llm()
    if instance != "logprobs":
        await poll()
    server.reply = lambda _: error(400, "cannot handle the request {logprobs ...}")
    for _ in range(2):
        with pytest.raises(PollError, match="HTTP 400"):
            await poll(instance)
    assert server.seen[-1].json["logprobs"]


async def test_token_prices_give_the_actual_price(llm, server):
    poll = await llm("input_price = 1000\noutput_price = 5000")
    assert await poll() == Priced(1, 0.04)
    server.reply["usage"] = None
    assert await poll() == 1


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ('scope = "instance"', "scope must be 'predicate'"),
        ("input_price = 1", "both of the keys"),
        ("options = {stream = true}", "cannot set 'stream'"),
        ("max_tokens = 0", "at least 1"),
        ('prompt = "Is it a {predicate}?"', "the same about every instance"),
        ('api_key = "${UNSET_KEY}"', "UNSET_KEY is not set"),
    ],
)
async def test_settings_that_cannot_work(llm, settings, problem):
    with pytest.raises(ConfigError, match=problem):
        await llm(settings)


def test_the_fingerprint_follows_only_what_scores_mean(tmp_path):
    def fingerprint(more="", model="a"):
        return declare(tmp_path, "llm", f'url = "http://a"\nmodel = "{model}"\n{more}').terms().fingerprint

    assert fingerprint() == fingerprint('api_key = "k"\ntimeout = 1\ninput_price = 1\noutput_price = 1')
    changes = ['prompt = "{instance}?"', 'system = ""', "logprobs = false", "options = {temperature = 1}"]
    assert len({fingerprint(), fingerprint(model="b"), *map(fingerprint, changes)}) == 6
