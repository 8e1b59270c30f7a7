"""The flags that choose a command's pipelines. The command line is made from them, so this imports nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from esker.support.errors import UsageError

Select = Annotated[Sequence[str], "GLOB: the active pipelines whose id fits, such as 'shop.*'. May be repeated."]
Changed = Annotated[str | None, "GIT_REF: the active pipelines that have changed since this branch, tag or commit."]
WithDownstream = Annotated[bool, "Also the pipelines that read or need the chosen ones."]


@dataclass(frozen=True, kw_only=True)
class PipelineChoice:
    """One pipeline by id, or the active ones that pass every filter given. A field with a help text is a flag."""

    id: str | None = None
    select: Select = ()
    changed: Changed = None
    with_downstream: WithDownstream = False

    @property
    def has_filter(self) -> bool:
        return bool(self.select) or self.changed is not None

    def validate(self) -> None:
        """Raises for flags that do not go together."""
        if isinstance(self.select, str):
            raise TypeError("select takes a list")
        if self.id is not None and self.has_filter:
            raise UsageError("--select and --changed choose pipelines in place of an ID")
