"""Reviewing a change before it is merged."""

from collections.abc import Mapping
from typing import Literal

from esker.api._document import Document
from esker.api._types import Folder
from esker.authoring.review.results import ReviewedDataset
from esker.config.project import find_project
from esker.config.registry import Registry
from esker.support.errors import UsageError
from esker.support.events import DEFAULT_EVENTS, Events


class ReviewDocument(Document):
    """`datasets` come worst first. `not_built` are the changed pipelines that are inactive or have only tasks."""

    document: Literal["esker/review/1"] = "esker/review/1"
    against: str
    commit: str
    datasets: tuple[ReviewedDataset, ...]
    not_built: tuple[str, ...]

    @property
    def exit_code(self) -> int:
        return int(any(dataset.failures or dataset.blocked_by for dataset in self.datasets))


def review(
    *,
    against: str = "HEAD",
    samples: int = 0,
    variables: Mapping[str, str] | None = None,
    project: Folder = None,
    events: Events = DEFAULT_EVENTS,
) -> ReviewDocument:
    """Build what has changed since a git commit, and all that reads it, both ways, and compare. Writes nothing."""
    from esker.authoring.review.compare import review_changes
    from esker.runs.changes import changes_since

    if samples < 0:
        raise UsageError("--samples cannot be negative")
    with changes_since(Registry(find_project(project, variables)), against) as changes:
        datasets, not_built = review_changes(changes, samples, events)
    return ReviewDocument(
        against=against, commit=changes.checkout.commit, datasets=tuple(datasets), not_built=tuple(not_built)
    )
