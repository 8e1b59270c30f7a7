"""Lays out the tree of what a dataset was made from, once for wide screens and once for narrow ones."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

HEIGHT, ROW = 48, 60
_WIDE, _GAP, _NARROW, _INDENT = 232, 52, 300, 32


@dataclass(frozen=True)
class GraphNode:
    """`mark` says that a release is yanked or purged, and `more` that it has inputs which are not drawn."""

    kind: Literal["this", "dataset", "source"]
    name: str
    detail: str
    link: str | None = None
    inputs: tuple["GraphNode", ...] = ()
    mark: str | None = None
    more: bool = False

    @property
    def depth(self) -> int:
        return max((node.depth + 1 for node in self.inputs), default=0)


@dataclass(frozen=True)
class Box:
    node: GraphNode
    x: float
    y: float
    width: int


@dataclass
class Drawing:
    """`edges` are SVG paths, and `arrows` the points of their heads."""

    boxes: list[Box] = field(default_factory=list)
    edges: list[str] = field(default_factory=list)
    arrows: list[str] = field(default_factory=list)

    @property
    def width(self) -> float:
        return max(box.x + box.width for box in self.boxes)

    @property
    def height(self) -> float:
        return max(box.y for box in self.boxes) + HEIGHT


def left_to_right(root: GraphNode) -> Drawing:
    """Each source has a row of its own, and a dataset sits beside the middle of its inputs."""
    drawing, rows = Drawing(), count()

    def place(node: GraphNode, column: int) -> Box:
        inputs = [place(source, column - 1) for source in node.inputs]
        y = (inputs[0].y + inputs[-1].y) / 2 if inputs else next(rows) * ROW
        box = Box(node, column * (_WIDE + _GAP), y, _WIDE)
        x, middle, bend = box.x, y + HEIGHT / 2, box.x - _GAP / 2
        for source in inputs:
            start = source.y + HEIGHT / 2
            drawing.edges.append(f"M{x - _GAP} {start}C{bend} {start} {bend - 8} {middle} {x - 7} {middle}")
        if inputs:
            drawing.arrows.append(f"{x - 8},{middle - 4} {x},{middle} {x - 8},{middle + 4}")
        drawing.boxes.append(box)
        return box

    place(root, root.depth)
    return drawing


def top_to_bottom(root: GraphNode) -> Drawing:
    """Every node has a row of its own, below its inputs, which are indented."""
    drawing = Drawing()
    rows: Iterator[int] = count()

    def place(node: GraphNode, indent: int) -> Box:
        inputs = [place(source, indent + _INDENT) for source in node.inputs]
        box = Box(node, indent, next(rows) * ROW, _NARROW - indent)
        x = indent + _INDENT / 2
        for source in inputs:
            drawing.edges.append(f"M{source.x} {source.y + HEIGHT / 2}h-8q-8 0 -8 8V{box.y - 7}")
        if inputs:
            drawing.arrows.append(f"{x - 4},{box.y - 8} {x},{box.y} {x + 4},{box.y - 8}")
        drawing.boxes.append(box)
        return box

    place(root, 0)
    return drawing
