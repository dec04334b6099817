"""A stream says what the whole reply says, however it is cut into pieces or cut short."""

import json

import fake_model
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentgate.agents.event_streams import EventStream, whole_answer
from pytest_agentgate.observe.events import AWS_FRAMES, SSE
from pytest_agentgate.observe.protocols import ModelRequest
from pytest_agentgate.observe.watch import Watch

PROTOCOLS = st.sampled_from(["chat", "responses", "anthropic", "gemini", "bedrock"])
TEXTS = st.lists(st.sampled_from(["a ", "退款\n", "😀", '"']), max_size=4).map(
    lambda w: "".join(w) + "."
)
seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)


def replies(protocol, said):
    whole, events = getattr(fake_model, protocol)("退 款", said, "stop")
    kind, encode = (
        (AWS_FRAMES, fake_model.frame) if protocol == "bedrock" else (SSE, fake_model.sse)
    )
    return json.dumps(whole).encode(), kind, b"".join(map(encode, events))


def seen(protocol, kind, body):
    watch = Watch([])
    exchange = watch.begin(ModelRequest(protocol, "host", "/", {"model": "m"}))
    exchange.receive_whole(200, kind, body)
    watched = watch.take()
    (call,) = watched.model_calls
    steps = [one.step.content for one in watched.sightings]
    return exchange.is_complete, steps, call.input_tokens, call.output_tokens, watched.unread


@seeded
@given(PROTOCOLS, st.none() | TEXTS)
def test_a_stream_reads_as_the_whole_reply(protocol, said):
    whole, kind, stream = replies(protocol, said)
    expected = True, [said or 'look({"key":"退 款"})'], fake_model.READ, fake_model.WRITTEN, []
    assert seen(protocol, kind, stream) == seen(protocol, "application/json", whole) == expected


@seeded
@given(PROTOCOLS, st.none() | TEXTS, st.floats(0, 1))
def test_a_stream_that_broke_off_is_complete_only_if_it_says_everything(protocol, said, share):
    _, kind, stream = replies(protocol, said)
    is_complete, steps, *_ = seen(protocol, kind, stream[: int(share * len(stream))])
    assert not is_complete or steps == seen(protocol, kind, stream)[1]


@seeded
@given(TEXTS, st.integers(1, 9), st.sampled_from(["\n", "\r\n"]))
def test_an_agents_stream_may_arrive_in_any_pieces(text, size, newline):
    events = [json.dumps({"delta": part}, ensure_ascii=False) for part in (text, "!")]
    body = "".join(f"data: {event}{newline}{newline}" for event in events).encode()
    stream = EventStream(SSE, 0)
    for start in range(0, len(body), size):
        stream.feed(body[start : start + size])
    stream.feed(b"", is_last=True)
    assert whole_answer([piece for _, piece in stream.pieces(None)]) == f"{text}!"
