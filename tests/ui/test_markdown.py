import html
import re

import pytest

from harness.formats.base import Citation, Part, Source
from harness.ui.markdown import prose


def shown(text):
    """What a reader sees, with the markers that CSS puts before list items and headings."""
    markup = re.sub(r'<\w+ data-marker="(.*?)">', r"\1 ", str(prose(Part("assistant", "text", text)).html))
    return html.unescape(re.sub(r"<.*?>", "", markup))


@pytest.mark.parametrize(
    "text",
    [
        "2*3*4",
        "2**3**4 and x*(y)*z + x*(y)",
        "*.py or foo*, and **/build/**",
        "SELECT count(*), max(*)",
        "__init__ and _private_",
        r"C:\temp\.cache \* \\server",
        "&amp; &lt; &#42;",
        "1. one\n1. again\n7) seven",
        "2026. A good year.",
        "- old\n+ new",
        "> 5 is too many\n---\n===",
        "~~1~~",
        "[note]: https://example.test/a",
        "| a | b |\n|---|---|\n| 1 | 2 | 3 |",
        "| a | b |\n|---|---|\n| 1 | 2 | ✓ |",
        "# 1 seller",
        "# a comment #",
        "<b>bold</b>",
    ],
)
@pytest.mark.parametrize("before", ["", "`code`\n\n"])
def test_rendering_keeps_what_could_be_meant_literally(before, text):
    assert shown(before + text).split()[bool(before) :] == text.split()


def test_plain_markdown_is_rendered():
    assert shown("**Note:** take (**one**) `hat` & [go](https://a.test/?b=1).") == "Note: take (one) hat & go.\n"


def test_citations_are_numbered_by_source_where_their_passages_end():
    a, b = Source("A", "https://a.test"), Source("B", "https://b.test")
    cited = prose(Part("assistant", "text", "**Sunny** <i> warm", citations=[Citation(b, 18), *[Citation(a, 9)] * 2]))
    assert cited.html.strip() == "<p><strong>Sunny</strong><sup>[1]</sup> &lt;i&gt; warm<sup>[2]</sup></p>"
    assert cited.sources == [a, b]


def test_a_passage_that_ends_in_a_line_break_leaves_the_next_line_alone():
    cited = prose(Part("assistant", "text", "- Sunny\n- Warm", citations=[Citation(Source("A"), 8)]))
    assert re.findall(r"<li.*?>(.*)</li>", cited.html) == ["Sunny<sup>[1]</sup>", "Warm"]
