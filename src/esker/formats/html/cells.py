"""The text of a table's cell as a reader sees it: without hidden sort keys and footnote links."""

import re
from typing import Any

from lxml import etree

_UNSEEN_TAGS = {"script", "style", "template"}
_BREAKS = {"br", "hr", "p", "div", "li", "dd", "dt", "td", "th", "h1", "h2", "h3", "h4", "h5", "h6"}
_HIDDEN_STYLE = re.compile(r"(?<![\w-])display\s*:\s*none", re.IGNORECASE)
_NOTE_CLASS = re.compile(r"foot-?note|noteref|\bfn", re.IGNORECASE)
_NOTE_MARK = re.compile(r"\[[^\]]{1,12}\]|[*†‡§]+")
# So that 12 with a raised 1 is not 121.
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SPACES = re.compile(r"[ \t\r\n\f\xa0]+")
# Soft hyphens, zero-width spaces and marks of direction.
_INVISIBLE = dict.fromkeys(map(ord, "\xad\u200b\u200e\u200f\ufeff"))


def shown_text(cell: Any) -> str:
    text = "".join(_pieces(cell)) if len(cell) else cell.text or ""
    return _SPACES.sub(" ", text.translate(_INVISIBLE)).strip()


def is_hidden(element: Any) -> bool:
    return "hidden" in element.attrib or bool(_HIDDEN_STYLE.search(element.get("style", "")))


def _pieces(cell: Any) -> list[str]:
    pieces, raised = [], 0
    walk: Any = etree.iterwalk(cell, events=("start", "end"))
    for event, element in walk:
        if element.tag == "sup":
            raised += 1 if event == "start" else -1
        if event == "end":
            text = "" if element is cell else element.tail or ""
        elif element is not cell and _is_left_out(element):
            walk.skip_subtree()
            continue
        else:
            text = element.text or ""
        pieces.append(" " * (element.tag in _BREAKS) + (text.translate(_RAISED) if raised else text))
    return pieces


def _is_left_out(element: Any) -> bool:
    is_sort_key = "sortkey" in element.get("class", "").split() or "visibility:hidden" in _style(element)
    return element.tag in _UNSEEN_TAGS or is_sort_key or is_hidden(element) or _is_footnote_link(element)


def _style(element: Any) -> str:
    return _SPACES.sub("", element.get("style", "")).lower()


def _is_footnote_link(element: Any) -> bool:
    """A raised link; or a link within the page that is marked as a note's, or reads like `[1]` or `*`."""
    if element.tag == "sup":
        return element.find(".//a[@href]") is not None
    if element.tag != "a" or "href" not in element.attrib:
        return False
    text = "".join(element.itertext()).strip()
    if text == "".join(element.xpath(".//sup//text()")).strip():
        return True
    marked = _NOTE_CLASS.search(f"{element.get('class', '')} {element.get('role', '')}")
    return "#" in element.get("href") and bool(marked or _NOTE_MARK.fullmatch(text))
