"""The sections that only some runs have, in a real browser."""

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=15_000)


def test_confirmed_cases_blind_spots_variants_and_strength_are_shown(project, view, monkeypatch):
    project.module("""
        import os

        @pytest.fixture(scope="session", params=["small", "large"])
        def agent(request):
            return lambda n: "No." if os.environ.get("BROKEN") and n < 6 else "Refunded."

        @pytest.mark.dataset([{"id": f"c{n}", "input": n} for n in range(8)])
        @pytest.mark.soft_gate(rules.contains("Refunded"))
        def test_refunds(): ...
    """)
    project.gate("--gate-save-baseline=baseline.json", out="runs/before")
    monkeypatch.setenv("BROKEN", "1")
    project.module(
        """
        @pytest.mark.dataset([dict(id="bare", input="q", output="Done.")], recorded=True)
        @pytest.mark.hard_gate(rules.tool_not_called("refund"))
        def test_bare(): ...
        """,
        "test_bare.py",
    )
    page = view(
        project.gate("--gate-baseline=baseline.json", "--gate-strength", out="runs/after").folder
    )
    expect(page.locator("#strength")).to_contain_text("To catch it")
    expect(page.locator("#unseen")).to_contain_text("is unknown")
    expect(page.locator("#variants tbody th")).to_have_count(2)
    page.locator("#retried").get_by_role("link").first.click()
    expect(page.locator(".trials")).to_contain_text("fresh trial 1")
    expect(page.locator("dialog")).to_contain_text("The agent ran live.")
