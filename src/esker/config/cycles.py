"""Finds the cycles in a graph of dependencies."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter


def cycles(upstreams: Mapping[str, Collection[str]]) -> dict[str, list[str]]:
    """For each name that is on a cycle, a way from it through its upstreams back to itself."""
    sorter = TopologicalSorter(upstreams)
    try:
        sorter.prepare()
    except CycleError:
        doubtful = set(upstreams)
        while ready := sorter.get_ready():
            sorter.done(*ready)
            doubtful.difference_update(ready)
        return {name: way for name in upstreams if name in doubtful and (way := _way_back(name, upstreams))}
    return {}


def _way_back(start: str, upstreams: Mapping[str, Collection[str]]) -> list[str] | None:
    ways, seen = [[start]], set()
    for way in ways:
        for upstream in upstreams.get(way[-1], ()):
            if upstream == start:
                return [*way, start]
            if upstream not in seen:
                seen.add(upstream)
                ways.append([*way, upstream])
    return None
