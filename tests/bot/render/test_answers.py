"""What becomes of an answer's links and marks, and that all else stays as it was written."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bot.render import answers
from bot.words import Words
from core.answers import markdown
from storage.notice_types import Answer
from tests.core import growth

CITE = "\ue200cite\ue202turn0search2\ue202turn0news1\ue201"
LINK = "[a.py](/srv/app/a.py:1)"


def rendered(text, folder="/srv/app"):
    return answers.answer(Answer(text, False, folder), Words.of("en"))


def shown(text, folder="/srv/app"):
    return "".join(part.text for part in rendered(text, folder))


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("[app.py](/srv/app/app.py:12)", "`app.py:12`"),
        ("[the handler](/srv/app/src/app.py:12:5)", "the handler (`src/app.py:12`)"),
        ("[**the** `run` call](src/app.py#L3-L9)", "**the** `run` call (`src/app.py:3-9`)"),
        ("[`app.py:12-20`](/srv/app/src/app.py:12)", "`src/app.py:12-20`"),
        ("[__init__.py](/srv/app/a/__init__.py), [\\_b.py](_b.py)", "`a/__init__.py`, `_b.py`"),
        ("[My Report.md](</srv/app/My Docs/My Report.md:3>)", "`My Docs/My Report.md:3`"),
        ('[说明](file:///srv/app/%E8%AF%B4%E6%98%8E.md "title")', "说明 (`说明.md`)"),
        ("[page.tsx](/srv/app/(shop)/[id]/page.tsx:4)", "`(shop)/[id]/page.tsx:4`"),
        ("[a.py](vscode://file/srv/app/a.py:7) <file:///srv/app/b.py>", "`a.py:7` `b.py`"),
        ("[Makefile](Makefile:7), [src](/srv/app/src/), [it](/srv/app)", "`Makefile:7`, `src`, it (`.`)"),
        ("[a](/srv/application/a) [b](../b) [/etc/hosts](/etc/hosts)", "`/srv/application/a` `../b` `/etc/hosts`"),
        ("[a](a)[b](b)`c`", "`a` `b` `c`"),
        ("[x](a%60b%0Ac)", "x (`` a`b\\nc ``)"),
        ("See [it][1].\n\n[1]: /srv/app/a.py:2", "See it (`a.py:2`).\n\n[1]: /srv/app/a.py:2"),
        ("[Top](#top), [Ann](mailto:ann@a.invalid), [none]()", "Top, Ann (`ann@a.invalid`), none"),
        ("![Logo](https://a.invalid/l.png)", "[Logo](https://a.invalid/l.png)"),
        ("Look!![](https://a.invalid/l)", "Look! [https://a.invalid/l](https://a.invalid/l)"),
        ("[![CI](https://a.invalid/b.svg)](https://a.invalid/ci)", "[CI](https://a.invalid/ci)"),
        ("[![Chart](c.png)](/srv/app/r.md)", "Chart (`c.png`) (`r.md`)"),
        ("![Dot](data:image/png;base64,AAAA)", "Dot"),
        (f"# {LINK}\r\n\r\n> - `x` and\r\n>   {LINK}\r\n", "# `a.py:1`\r\n\r\n> - `x` and\r\n>   `a.py:1`\r\n"),
        (f"| ` | b |\n|---|---|\n| {LINK} | `{LINK}` |", f"| ` | b |\n|---|---|\n| `a.py:1` | `{LINK}` |"),
        (f"1. One\n\n    {LINK}", "1. One\n\n    `a.py:1`"),
        (f"True {CITE}. So {CITE}{CITE} it is.{CITE}", "True. So it is."),
        ('In \ue200entity\ue202["city","Paris","France"]\ue201.', "In Paris."),
        ("\ue200url\ue202Docs\ue202https://a.invalid\ue201", "[Docs](<https://a.invalid>)"),
        ("Cut \ue200cite\ue202turn0sea\n\nMore.", "Cut\n\nMore."),
        ("Fixed.【F:src/a.py†L5-L14】【4:0†source】", "Fixed. `src/a.py:5-14`"),
        ('See :codex-file-citation{path="/srv/app/a b.ts" line_range_start="4"}.', "See `a b.ts:4`."),
        ("Done.\n<oai-mem-citation>\nMEMORY.md:1\n</oai-mem-citation>", "Done.\n"),
        ("<proposed_plan>\n# Plan\n</proposed_plan>", "# Plan\n"),
        (CITE, Words.of("en")("empty_answer")),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_links_and_marks_are_rewritten(written, expected):
    assert shown(written) == expected


@pytest.mark.parametrize(
    "template",
    ["`{}`", "`` ` {} ``", "`a\n{}`", "```\n{}\n```", "~~~\n{}", "    {}", "- a\n\n  ```\n  {}\n  ```", "> ```\n> {}"],
)
def test_code_is_never_changed(template):
    code = template.format(f"{LINK} ![](a.png) {CITE} 【F:a†L1】")
    assert shown(f"{LINK}{CITE}\n\n{code}") == f"`a.py:1`\n\n{code}"


@pytest.mark.parametrize(
    "text",
    [
        "[Docs](https://a.invalid/a_(b) 'x') <https://a.invalid>",
        "\\[a](b) a[0] [x] 【注意】 \ue0b0",
        "* a\n+   b  \n__c__",
    ],
    ids=range(3),
)
def test_other_text_stays_as_it_was_written(text):
    assert shown(f"{text}\n\n{LINK}") == f"{text}\n\n`a.py:1`"


def test_an_answer_that_an_earlier_release_stored_keeps_its_whole_paths():
    assert shown(LINK, folder="") == "`/srv/app/a.py:1`"


def test_references_cannot_multiply_an_answer_into_a_flood():
    assert [part.msg_type for part in rendered("[a] " * 5000 + "\n\n[a]: /" + "x" * 400)] == ["post", "upload"]


def test_marks_go_from_a_long_answers_preview_and_copy():
    assert "\ue200" not in rendered(CITE + "x" * 300_000)[0].text
    assert answers.copy({"name": "answer.md", "text": f"So.{CITE}"})[0].content["text"] == "So."


PIECES = [
    *("\n", "\r", "\n\n", " ", "    ", "> ", "- ", "|", "|-|\n", "```", "`", "\\", "!", "[", "]", "(", ")", "](", "<"),
    *(
        ">",
        "[a]: ",
        "a",
        ":1",
        "\0",
        "\ud800",
        LINK,
        "\ue200",
        "\ue201",
        "\ue202",
        "【F:",
        "†L1】",
        "file:",
        "https://a",
    ),
    *("<oai-mem-citation>", ":codex-file-citation{", 'path="', "}"),
]
pieces = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)


@growth.seeded(300)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_no_text_makes_the_rewriting_raise_or_misplace_a_link(text):
    rendered(text)
    for link in markdown.links(text):
        assert text[link.start] in "![<" and text[link.end - 1] in ")]>"


@growth.seeded(8)
@given(pieces, pieces.filter(bool))
@example("", "[")
@example("", "![a](")
@example("", "<oai-mem-citation>")
@example(":codex-file-citation{", "a=11")
@example("", f"`a`{CITE}")
def test_rewriting_takes_linear_time(head, unit):
    growth.assert_linear(rendered, lambda size: f"{LINK}{CITE}\n\n{head}" + unit * (size // len(unit)), 2000)
