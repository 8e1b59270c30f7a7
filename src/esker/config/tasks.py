"""A pipeline's `tasks` and `needs`."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Literal

from pydantic import NonNegativeInt

from esker.config.amounts import Duration
from esker.config.project import FreeForm
from esker.support.models import Text, Written, key

Outcome = Literal["success", "failure", "always", "has_data"]
BUILD, PUBLISH = BUILT_IN = ("build", "publish")
HANDLERS = ("shell", "python", "webhook")


class PipelineNeed(Written):
    """A gate on another pipeline's newest finished run."""

    short_key = "pipeline"

    pipeline: Text = key("The upstream pipeline's id.", ...)
    outcome: Outcome = key("How the upstream must have ended.", "success")


class TaskNeed(Written):
    """An edge from a task of this pipeline, or a gate on a task of another."""

    short_key = "task"

    task: Text = key("The upstream task's name.", ...)
    pipeline: Text | None = key("The pipeline that holds the task. Default: this one.")
    outcome: Outcome = key("How the upstream must have ended.", "success")

    @property
    def upstream(self) -> str:
        return f"{self.pipeline}.{self.task}" if self.pipeline else self.task


class Task(Written):
    """One step of a run: a handler, or options for the built-in `build` and `publish`."""

    shell: tuple[Text, ...] | None = key("A command as a list of arguments, run without a shell.")
    python: Text | None = key("file.py:function, called with the run's context.")
    webhook: Text | None = key("An address that gets a POST of the run's status.")
    body: FreeForm | None = key("The JSON that `webhook` posts instead. Its texts are templates over the status.")
    params: FreeForm = key("Values for the handler.", {})
    task_type: Text | None = key("A free label.")
    active: bool = key("False leaves the task out.", True)
    needs: tuple[TaskNeed, ...] = key("What must end before this task starts.", ())
    run_condition: Text = key("all, any, or how many of `needs` must be met.", "all")
    retries: NonNegativeInt = key("Further attempts after a failure.", 0)
    retry_delay: Duration = key("The wait before the first retry.", timedelta(seconds=60))
    retry_backoff: float = key("Each further wait is this many times longer, up to an hour.", 2, ge=1, le=3600)
    timeout: Duration | None = key("An attempt that takes longer is ended.")

    @property
    def required(self) -> int:
        """How many of `needs` must be met."""
        counts = {"all": len(self.needs), "any": min(1, len(self.needs))}
        return counts[self.run_condition] if self.run_condition in counts else int(self.run_condition)


def active_tasks(pipeline_id: str, written: Mapping[str, Task], is_dataset: bool) -> dict[str, Task]:
    """The tasks of a run, built-in ones included, each with the edges that count."""
    tasks = {BUILD: Task(), PUBLISH: Task(), **written} if is_dataset else dict(written)
    left_out = {name for name, task in tasks.items() if not task.active}

    def edges(name: str) -> tuple[TaskNeed, ...]:
        needs = [TaskNeed(task=BUILD)] if is_dataset and name == PUBLISH else []
        needs += [
            n.model_copy(update={"pipeline": None}) if n.pipeline == pipeline_id else n for n in tasks[name].needs
        ]
        # Nothing waits for a task that is left out; but it never fails or has data, so those edges stay, unmet.
        waived = {(None, other, outcome) for other in left_out for outcome in ("success", "always")}
        return tuple(dict.fromkeys(n for n in needs if (n.pipeline, n.task, n.outcome) not in waived))

    return {name: task.model_copy(update={"needs": edges(name)}) for name, task in tasks.items() if task.active}
