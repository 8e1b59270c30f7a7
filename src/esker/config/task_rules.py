"""Rules across the keys of a pipeline's tasks and schedule."""

from esker.config.field_rules import Problems
from esker.config.pipeline import Pipeline


def task_problems(pipeline: Pipeline) -> Problems:
    for name in pipeline.tasks:
        if "." in name:
            yield ("tasks", name), "a task's name has no dots"
