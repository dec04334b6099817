"""Checked with cmark-gfm, the parser that GitHub uses."""

from html.parser import HTMLParser

import cmarkgfm
from cmarkgfm.cmark import Options
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentgate.report.markdown_text import code, fenced, prose, table

OWN_TAGS = {"h2", "h3", "p", "ul", "li", "strong", "code", "pre", "details", "summary", "sub"}
TABLE_TAGS = {"table", "thead", "tbody", "tr", "th", "td"}


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.open, self.text, self.outside_code = [], [], "", ""
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text += data
        self.outside_code += "" if "code" in self.open else data


def test_hostile_text_stays_text(hostile, agentgate):
    page = Rendered(agentgate("report", hostile.folder, "--format=markdown", "--output=-"))
    assert set(page.tags) <= OWN_TAGS | TABLE_TAGS
    assert (page.tags.count("h2"), page.open) == (1, [])
    assert page.tags.count("details") == len(hostile.texts) + 1
    for live in ("@octocat", "#12", "GH-12", "www.", "$x$", ":smile:"):
        assert live in page.text
        assert live not in page.outside_code
    assert "\x1b" not in page.text


PIECES = [*"`|\\*_~<>[]()!#@&$:-+=.1a退 \n", "www.a.test", "http://a.test", "```", "&amp;", "<b>"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip))
def test_any_text_reads_the_same_in_a_cell_a_list_and_a_fence(text):
    text = text.replace("::", ":").replace("##", "#").replace("::", ":")
    for markdown, tags, copies in [
        (table(["", ""], [[prose(text), code(text)]]), TABLE_TAGS, 2),
        (f"- {prose(text)}", {"ul", "li"}, 1),
        (fenced(text), {"pre"}, 1),
    ]:
        page = Rendered(markdown)
        assert set(page.tags) - {"code"} == tags
        assert "".join(page.text.split()) == "".join(text.split()) * copies


def test_a_large_run_fits_a_comment_and_says_what_is_left_out(project, agentgate):
    project.module("""
        LONG = dict(input="问" * 500, output="答" * 500)
        ROWS = [dict(id=f"c{n}", weight=n + 1, **LONG) for n in range(120)]

        @pytest.mark.dataset(ROWS, recorded=True)
        @pytest.mark.hard_gate(rules.contains("refund"))
        @pytest.mark.gate(min_pass_rate=0.9)
        def test_long(): ...
    """)
    gated = project.gate("--tb=no")
    agentgate("report", gated.folder, "--format=markdown")
    markdown = (gated.folder / "report.md").read_bytes()
    assert 50_000 < len(markdown) <= 65_536
    page = Rendered(markdown.decode())
    assert page.open == []
    assert f"{120 - (page.tags.count('details') - 1)} more cases" in page.text
    group = gated.run["diagnosis"][0]
    marks = ["Agent gate: blocked", group["command"], "min_pass_rate", "fail, hard c119"]
    assert all(mark in page.text for mark in marks)
    assert page.text.index(group["command"]) < page.text.index("Suites")
