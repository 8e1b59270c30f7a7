"""Validation rules for a pipeline's tasks and schedule, as far as they need no other pipeline."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from esker.config.cadence import cadence_problem
from esker.config.model_errors import Problems
from esker.config.pipeline import Pipeline
from esker.config.tasks import BUILD, BUILT_IN, HANDLERS, PUBLISH, Task, active_tasks
from esker.config.templating import BODY_NAMES, TASK_NAMES, is_template, undefined_names
from esker.config.user_code import FUNCTION, FUNCTION_FORM
from esker.support.errors import did_you_mean

_CONDITION = re.compile(r"all|any|[1-9][0-9]{0,8}")


def task_problems(pipeline: Pipeline) -> Problems:
    if pipeline.cadence is not None and (problem := cadence_problem(pipeline.cadence)):
        yield ("cadence",), problem
    for position, need in enumerate(pipeline.needs):
        if need.pipeline == pipeline.id:
            yield ("needs", position), f"a cycle: {pipeline.id} needs itself"
    for name, task in pipeline.tasks.items():
        built_in = pipeline.is_dataset and name in BUILT_IN
        own = _built_in_problems(name, task) if built_in else _handler_problems(task)
        for keys, message in (*own, *_own_problems(name, task), *_need_problems(pipeline, task)):
            yield ("tasks", name, *keys), message
    if pipeline.tasks:
        yield from _graph_problems(pipeline)


def _own_problems(name: str, task: Task) -> Problems:
    if "." in name:
        yield (), "a task's name has no dots"
    elif not name.strip() or not name.isprintable():
        yield (), "a task's name is visible text on one line"
    if not _CONDITION.fullmatch(task.run_condition):
        yield ("run_condition",), f"{task.run_condition!r} is not all, any or a count from 1"
    if task.timeout is not None and not task.timeout:
        yield ("timeout",), "must be longer than 0"
    yield from undefined_names({"shell": task.shell, "webhook": task.webhook, "params": task.params}, (), TASK_NAMES)
    yield from undefined_names(task.body, ("body",), (*BODY_NAMES, "params"))


def _built_in_problems(name: str, task: Task) -> Problems:
    for key in (*HANDLERS, "params", "body"):
        if key in task.model_fields_set:
            yield (key,), f"{name} is a dataset's built-in task and takes no {key}; give your task another name"
    if name == BUILD and not task.active:
        yield ("active",), "a dataset needs its build; to leave the pipeline out, put active: false at the top"
    if name == PUBLISH and task.run_condition != "all":
        yield ("run_condition",), "publish always needs build, so its run_condition is all"


def _handler_problems(task: Task) -> Problems:
    if sum(getattr(task, handler) is not None for handler in HANDLERS) != 1:
        yield (), f"a task has exactly one of {', '.join(HANDLERS)}"
    if task.shell is not None and not (task.shell and task.shell[0]):
        yield ("shell",), "needs a program, as in [./extract.sh, --all]"
    if task.python is not None and not is_template(task.python) and not FUNCTION.fullmatch(task.python):
        yield ("python",), f"{task.python!r} is not of the form {FUNCTION_FORM}"
    if task.body is not None and task.webhook is None:
        yield ("body",), "only a webhook has a body"
    if task.webhook is not None and not is_template(task.webhook) and not re.match("(?i)https?://.", task.webhook):
        yield ("webhook",), "expected an http(s) address"


def _need_problems(pipeline: Pipeline, task: Task) -> Problems:
    known = {*pipeline.tasks, *(BUILT_IN if pipeline.is_dataset else ())}
    for position, need in enumerate(task.needs):
        if need.pipeline in (None, pipeline.id) and need.task not in known:
            other, _, name = need.task.rpartition(".")
            hint = f"write {{pipeline: {other}, task: {name}}}" if other else did_you_mean(need.task, known)
            yield ("needs", position), f"no task is called {need.task!r}; {hint or 'declare it under tasks'}"


def _graph_problems(pipeline: Pipeline) -> Problems:
    tasks = active_tasks(pipeline.id, pipeline.tasks, pipeline.is_dataset)
    reported: set[str] = set()
    found = cycles({name: [need.task for need in task.needs if not need.pipeline] for name, task in tasks.items()})
    for name, written in pipeline.tasks.items():
        if name in found and name not in reported and written.needs:
            reported.update(found[name])
            yield ("tasks", name, "needs"), f"a cycle: {' needs '.join(found[name])}"
        if name not in tasks or not _CONDITION.fullmatch(written.run_condition):
            continue
        possible = _most_met_at_once(tasks[name])
        required = 1 if written.run_condition == "any" and not written.needs else tasks[name].required
        if required > possible:
            key = "run_condition" if "run_condition" in written.model_fields_set else "needs"
            message = f"run_condition {written.run_condition} is impossible: at most {possible} of its needs can be met"
            yield ("tasks", name, key), message


def _most_met_at_once(task: Task) -> int:
    """The most needs that can be met together, given that an upstream cannot both succeed and fail."""
    good = Counter(need.upstream for need in task.needs if need.outcome != "failure")
    bad = Counter(need.upstream for need in task.needs if need.outcome in ("failure", "always"))
    return (good | bad).total()


def cycles(upstreams: Mapping[str, Collection[str]]) -> dict[str, list[str]]:
    """For each name that is on a cycle, a path from it through its upstreams back to itself."""
    sorter = TopologicalSorter(upstreams)
    try:
        sorter.prepare()
    except CycleError:
        unsorted = set(upstreams)
        while ready := sorter.get_ready():
            sorter.done(*ready)
            unsorted.difference_update(ready)
        return {name: path for name in upstreams if name in unsorted and (path := _path_back(name, upstreams))}
    return {}


def _path_back(start: str, upstreams: Mapping[str, Collection[str]]) -> list[str] | None:
    paths, seen = [[start]], set()
    for path in paths:
        for upstream in upstreams.get(path[-1], ()):
            if upstream == start:
                return [*path, start]
            if upstream not in seen:
                seen.add(upstream)
                paths.append([*path, upstream])
    return None
