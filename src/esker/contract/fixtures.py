"""The result of one fixture. It is kept out of build/, so that importing it loads nothing heavy."""

from dataclasses import dataclass
from typing import Literal

Outcome = Literal["passed", "updated", "mismatch", "missing expected", "missing raw", "error"]


@dataclass(frozen=True)
class Case:
    label: str
    outcome: Outcome
    details: tuple[str, ...] = ()

    @property
    def failed(self) -> bool:
        return self.outcome not in ("passed", "updated")
