"""Works out which elements of an unknown XML file are its records."""

from typing import Any

from esker.formats.file import ChoiceNeeded, SourceFile
from esker.formats.nodes import KeyPath
from esker.formats.xml.reader import XmlFile


def survey(file: SourceFile) -> dict[str, Any]:
    if file.options.records:
        return {}
    counts, attributed = XmlFile(file).count_paths()
    children: dict[KeyPath, list[KeyPath]] = {}
    for path in counts:
        children.setdefault(path[:-1], []).append(path)
    repeated = [path for path in counts if len(path) > 1 and counts[path] > counts[path[:-1]]]
    outermost = [path for path in repeated if not any(path[:length] in repeated for length in range(len(path)))]
    choices = [path for path in outermost if path in children] or [path for path in outermost if path in attributed]
    choices = choices or [path for path in outermost if len(children[path[:-1]]) == 1] or children[()]
    if len(choices) > 1:
        raise ChoiceNeeded(file, "kinds of records", ["/".join(path[1:]) for path in choices], "--records")
    (path,) = choices
    # A mere wrapper loses nothing, since its attributes are columns of what it wraps.
    while len(inner := children.get(path, [])) == 1 and (inner[0] in children or inner[0] in attributed):
        path = inner[0]
    # An OData feed wraps each record in an Atom entry.
    if (*path, "content", "properties") in counts:
        path = (*path, "content", "properties")
    short = path[1:] or path
    alone = sum(other[-len(short) :] == short for other in counts) == 1
    return {"records": "/".join(short if alone else path)}
