"""Text that an agent wrote, made safe and honest for a page."""

import re
from functools import cache
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from dmx.errors import DmxError
from dmx.project import outline, tasks

MAX_RENDERED_CHARS = 200_000
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")
_BOX = re.compile(r"^\[.?\]\s+")


def visible(text: str) -> str:
    """Control characters spelled out, since they can hide or reorder what a person approves."""
    return _UNSEEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", text)


def log_text(text: str) -> str:
    return visible(_COLOURS.sub("", text).replace("\r", ""))


def is_web_link(url: str) -> bool:
    try:
        return urlsplit(url).scheme in ("http", "https")
    except ValueError:
        return False


def markdown(text: str) -> Markup:
    """HTML stays text, an image becomes a link, and only web links are live. Frontmatter goes last."""
    lines = visible(text).split("\n")
    front = outline.frontmatter_lines(lines)
    if not front.stop:
        return _rendered("\n".join(lines))
    settings = Markup('<p class="note">{}</p>').format(" · ".join(lines[front.start : front.stop]))
    return _rendered("\n".join(lines[front.stop + 1 :])) + settings


def _rendered(body: str) -> Markup:
    as_it_is = Markup("<pre>{}</pre>").format(body)
    if len(body) > MAX_RENDERED_CHARS:
        return as_it_is
    try:
        done = {task.line - 1: task.done for task in tasks.parse(body).tasks}
    except DmxError:
        return as_it_is
    parser = _parser()
    tokens = parser.parse(body)
    for at, token in enumerate(tokens):
        # A table's alignment is an inline style, which the content security policy refuses.
        token.attrs.pop("style", None)
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"
        elif token.type in ("table_open", "fence", "code_block"):
            token.attrs["tabindex"] = "0"
        elif token.type == "list_item_open" and token.map and token.map[0] in done:
            _tick(token, tokens[at + 2], done[token.map[0]])
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _tick(item: Token, inline: Token, done: bool) -> None:
    if inline.children and _BOX.match((first := inline.children[0]).content):
        first.content = _BOX.sub("", first.content)
        box = f'<span class="box" role="img" aria-label="{"Done" if done else "Open"}"></span>'
        inline.children.insert(0, Token("html_inline", "", 0, content=box))
        item.attrs["class"] = "task done" if done else "task"


@cache
def _parser() -> MarkdownIt:
    options = {"html": False, "breaks": True, "maxNesting": 100}
    # A link definition renders as nothing, so text could hide in one.
    parser = (
        MarkdownIt("commonmark", options).enable(["table", "strikethrough"]).disable(["image", "reference"])
    )
    parser.validateLink = is_web_link  # type: ignore[method-assign]
    return parser
