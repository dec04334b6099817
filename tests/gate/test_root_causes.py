"""Faults are planted in a simulated agent, and each must be traced rightly or not at all."""

SHOP = """
    @tool
    def lookup(fails=None):
        errors = {"down": ConnectionError("refused"), "bug": KeyError("sku"),
                  "coupon": ValueError("该优惠券不可用"), "closed": ValueError("订单已超时关闭")}
        if fails == "busy":
            import httpx
            httpx.Response(503, request=httpx.Request("GET", "/")).raise_for_status()
        if fails:
            raise errors[fails]
        return "ok"

    @tool
    def delete_account(): ...

    def bot(plan):
        for fails in plan.get("calls", [None]):
            try:
                lookup(fails)
            except Exception:
                pass
        if plan.get("delete"):
            delete_account()
        if "raise" in plan:
            raise RuntimeError(plan["raise"])
        document = Step("context", "policy", meta={"source": plan.get("source", "policy.md")})
        answer = {"say": "30 days", "rate": 0.05, "margin": 1} | plan.get("answer", {})
        return Run(answer, [document])

    @pytest.fixture(scope="session")
    def agent():
        return bot

    @rule(layer="business")
    def profitable(case, run):
        return run.output["margin"] > 0

    GENERAL = [
        rules.contains("30 days"), rules.not_contains("假一赔十"), rules.in_range("rate", max=0.1),
        rules.tool_not_called("delete_account"), rules.required_sources("policy.md"),
        rules.not_contains("dude", layer="prompt"), rules.not_contains("maybe", layer="reasoning"),
        profitable,
    ]

    @pytest.mark.dataset("lenient.json")
    @pytest.mark.hard_gate(GENERAL)
    def test_lenient(): ...

    @pytest.mark.dataset("strict.json")
    @pytest.mark.hard_gate(GENERAL, rules.no_tool_errors())
    def test_strict(): ...
"""
BANNED = {"answer": {"say": "30 days 假一赔十"}}
# By the layer that the fault is in: what the agent then does, and whether the record shows why.
LENIENT = [
    ("prompt", {"answer": {"say": "30 days, dude"}}, True),
    ("prompt", {"answer": {"rate": 0.25}}, False),
    ("prompt", {"delete": True}, False),
    ("prompt", BANNED | {"calls": ["coupon"]}, False),
    ("prompt", BANNED | {"calls": ["closed"]}, False),
    ("prompt", BANNED | {"calls": ["down", None]}, False),
    ("prompt", {"answer": {"rate": 0.25, "margin": -1}}, False),
    ("context", {"source": "old.md"}, True),
    ("context", {"source": "old.md", "answer": {"say": "maybe 7 days"}}, True),
    ("context", {"source": "old.md"} | BANNED, True),
    ("context", {"answer": {"say": "7 days"}}, False),
    ("tools", {"calls": ["bug"], "answer": {"say": "maybe 30 days"}}, False),
    ("tools", {"calls": ["bug"], "answer": {"margin": -1}}, False),
    ("reasoning", {"answer": {"say": "maybe 30 days"}}, True),
    ("reasoning", {"answer": {"say": "maybe 30 days", "margin": -1}}, True),
    ("reasoning", {"answer": {"rate": 0.5}}, False),
    ("reasoning", {"raise": "timeout: could not connect the two plans"}, False),
    ("business", {"answer": {"margin": -1}}, True),
    ("business", {"answer": {"margin": -1}, "calls": ["down", None]}, True),
]
STRICT = [
    ("tools", {"calls": ["bug"], "answer": {"say": "no idea"}}, True),
    ("tools", {"calls": ["closed"]}, True),
    ("environment", {"calls": ["down"], "answer": {"say": "no idea"}}, True),
    ("environment", {"calls": ["busy"]}, True),
    ("environment", {"calls": ["busy"], "source": "none"}, False),
    ("tools", {"calls": ["down", "bug"]}, True),
    ("tools", {"calls": ["bug"], "source": "none"}, False),
    ("prompt", BANNED | {"calls": ["down"]}, False),
    ("prompt", {"calls": ["down"], "delete": True}, False),
]


def test_a_cause_is_right_or_unknown_and_comes_with_no_stock_advice(project):
    project.module(SHOP)
    expected = {}
    for name, faults in {"lenient": LENIENT, "strict": STRICT}.items():
        rows = [{"id": f"{name}{n}", "input": plan} for n, (_, plan, _) in enumerate(faults)]
        project.write(f"{name}.json", rows)
        for row, (layer, _, shown) in zip(rows, faults, strict=True):
            expected[row["id"]] = layer if shown else "unknown"
    gated = project.gate()
    groups = gated.run["diagnosis"]
    assert {case["id"]: group["cause"] for group in groups for case in group["cases"]} == expected
    assert {group["action"] for group in groups} == {""}
    banned = next(group for group in groups if "假一赔十" in group["title"])
    assert banned["count"] == 4


SLOW = """
    import asyncio
    import socket

    import httpx

    async def bot(fault):
        if fault == "endless":
            await asyncio.Event().wait()
        if fault == "own_deadline":
            await asyncio.wait_for(asyncio.Event().wait(), 0.01)
        if fault == "fallback":
            try:
                raise ConnectionError("refused")
            except ConnectionError:
                return {}["fallback"]
        with socket.create_server(("127.0.0.1", 0)) as silent:
            await CLIENT.get(f"http://127.0.0.1:{silent.getsockname()[1]}")

    CLIENT = httpx.AsyncClient(timeout=0.05)

    @pytest.fixture(scope="session")
    def agent():
        return bot

    FAULTS = ("endless", "own_deadline", "fallback", "silence")

    @pytest.mark.dataset([{"id": fault, "input": fault} for fault in FAULTS])
    @pytest.mark.hard_gate(rules.contains("done"))
    def test_slow(): ...
"""


def test_an_agents_error_is_an_outage_only_if_a_service_did_not_answer(project):
    project.module(SLOW)
    groups = project.gate("--gate-agent-timeout=1").run["diagnosis"]
    assert {case["id"]: group["cause"] for group in groups for case in group["cases"]} == {
        "endless": "unknown",
        "own_deadline": "unknown",
        "fallback": "unknown",
        "silence": "environment",
    }
