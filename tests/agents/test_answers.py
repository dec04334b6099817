"""What an agent hands back is read whole, or is an error."""

import pytest

AGENTS = """
    import itertools
    from pytest_agentgate import per_case, tool

    @tool
    def drop(): ...

    def pieces(_):
        yield from ("sec", None, "ret")

    async def async_pieces(_):
        for piece in ("sec", "ret"):
            yield piece

    async def returns_pieces(question):
        return async_pieces(question)

    def opened(case):
        yield pieces

    fresh = per_case(opened)

    async def drops(_):
        yield "one moment"
        drop()

    def breaks_off(_):
        yield "fine"
        raise OSError("cut")

    class Printable:
        def __str__(self):
            return "a secret"

    chunks = lambda _: iter([{"delta": "secret"}])
    endless = lambda _: itertools.repeat("x" * 1000)
    silent = lambda _: iter(())
    opaque = lambda _: object()
    exception = lambda _: ValueError("no")
    printable = lambda _: Printable()

    @pytest.fixture(scope="session")
    def agent():
        return AGENT

    @pytest.mark.dataset([{"input": "q"}])
    @pytest.mark.hard_gate(rules.not_contains("secret"), rules.tool_not_called("drop"))
    def test_it(): ...
"""


@pytest.mark.parametrize(
    ("agent", "decision", "said"),
    [
        *(
            (name, "fail", "got 'secret'")
            for name in ("pieces", "async_pieces", "returns_pieces", "fresh")
        ),
        ("drops", "fail", "tool_not_called"),
        ("printable", "fail", "a secret"),
        ("breaks_off", "error", "OSError: cut"),
        ("chunks", "error", "its stream yields dict"),
        ("endless", "error", "over 32,000,000 characters"),
        ("silent", "error", "no output"),
        ("opaque", "error", "of type object"),
        ("exception", "error", "of type ValueError"),
    ],
)
def test_no_answer_slips_past_a_prohibition(project, agent, decision, said):
    project.module(AGENTS.replace("AGENT", agent))
    case = project.gate().case
    assert case["decision"] == decision
    assert said in case["summary"]
