"""The program of a child process that runs Python: a `python`, `webhook` or built-in task.

It receives an Assignment, sends events, sends "guard" and waits for a refusal or None, and last sends its answer.
"""

import inspect
import io
import numbers
import os
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from esker.config.user_code import blaming_user_code, load_function
from esker.runs.attempt import AttemptSpec, TaskOutput
from esker.runs.execute.built_in import BuiltInTasks
from esker.runs.execute.log import remember_secrets
from esker.runs.execute.webhook import post
from esker.support.errors import EskerError, explain
from esker.support.events import Events
from esker.support.masking import mask


class RunContext(dict[str, Any]):
    """What a `python` task is called with: `context["params"]`, or `context.params`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the run's context has no {name!r}; it has {', '.join(self)}")
        return self[name]


class _Masking(io.TextIOWrapper):
    """Only this process knows of the secrets that the user's function reads."""

    def write(self, text: str) -> int:
        super().write(mask(text))
        return len(text)


def _call(assignment: AttemptSpec, events: Events) -> TaskOutput:
    job, where = assignment.job, assignment.where
    context = RunContext(job.scope.values(), **assignment.facts(), params=assignment.params())
    reference = job.scope.render(assignment.task.python or "", where)
    os.chdir(assignment.folder)
    function = load_function(reference, assignment.folder, job.project.root, where)
    with blaming_user_code(job.project.root, where):
        try:
            rows = function(context)
            if inspect.iscoroutine(rows):
                import asyncio

                rows = asyncio.run(rows)
        except SystemExit as stop:
            if stop.code:
                raise
            rows = None
    if isinstance(rows, numbers.Integral) and not isinstance(rows, bool) and 0 <= int(rows) < 2**63:
        return TaskOutput(rows_written=int(rows), has_data=bool(rows))
    if rows is not None:
        events.warn(f"{reference} returned a {type(rows).__name__} that is not a count of rows, which is ignored")
    return TaskOutput()


def _answer(assignment: AttemptSpec, channel: Connection) -> TaskOutput:
    turn = threading.Lock()

    def send(message: object) -> None:
        with turn:
            channel.send(message)

    def guard() -> None:
        send("guard")
        if refusal := channel.recv():
            raise refusal

    if assignment.task.python:
        return _call(assignment, Events(send))
    if assignment.task.webhook:
        address = assignment.job.scope.render(assignment.task.webhook, assignment.where)
        post(address, {**(assignment.body or {}), "params": assignment.params()}, assignment.where)
        return TaskOutput()
    return BuiltInTasks(assignment.job).work_of(assignment, guard)(Events(send))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout = sys.stderr = _Masking(sys.stdout.buffer, "utf-8", "backslashreplace", write_through=True)
    channel = Connection(int(sys.argv[1]))
    os.set_inheritable(channel.fileno(), False)
    assignment: AttemptSpec = channel.recv()
    remember_secrets(assignment.job.project, assignment.job.pipeline)
    answer: TaskOutput | EskerError
    try:
        answer = _answer(assignment, channel)
    except (Exception, KeyboardInterrupt) as raised:
        answer = explain(raised)
        # A traceback cannot be pickled, but -v should still show it.
        answer.add_note(mask("In the task's process:\n" + "".join(traceback.format_exception(raised))))
    channel.send(answer)


if __name__ == "__main__":
    main()
