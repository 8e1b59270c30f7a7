"""The program of a child process that runs Python: a `python`, `webhook` or built-in task.

It receives an AttemptSpec, sends events, sends "guard" and waits for a refusal or None, and last sends its answer.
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
from esker.runs.execute.webhook import Webhook
from esker.support.errors import EskerError, explain
from esker.support.events import Events
from esker.support.masked_output import MaskedStream
from esker.support.masking import mask


class RunContext(dict[str, Any]):
    """What a `python` task is called with: `context["params"]`, or `context.params`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the run's context has no {name!r}; it has {', '.join(self)}")
        return self[name]


def _call_function(attempt: AttemptSpec, events: Events) -> TaskOutput:
    job, where = attempt.job, attempt.where
    context = RunContext(job.scope.values(), **attempt.run_values(), params=attempt.params())
    reference = job.scope.render(attempt.task.python or "", where)
    os.chdir(attempt.folder)
    function = load_function(reference, attempt.folder, job.project.root, where)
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


def _run(attempt: AttemptSpec, channel: Connection) -> TaskOutput:
    lock = threading.Lock()

    def send(message: object) -> None:
        with lock:
            channel.send(message)

    def guard() -> None:
        send("guard")
        if refusal := channel.recv():
            raise refusal

    if attempt.task.python:
        return _call_function(attempt, Events(send))
    if attempt.task.webhook:
        webhook = Webhook(
            attempt.job.project, attempt.job.scope, attempt.task.webhook, attempt.task.body, attempt.where
        )
        webhook.post({**(attempt.body or {}), "params": attempt.params()})
        return TaskOutput()
    return BuiltInTasks(attempt.job).work_of(attempt, guard)(Events(send))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Only this process knows the secrets that the user's function reads.
    output = io.TextIOWrapper(sys.stdout.buffer, "utf-8", "backslashreplace", write_through=True)
    sys.stdout = sys.stderr = MaskedStream(output)
    channel = Connection(int(sys.argv[1]))
    os.set_inheritable(channel.fileno(), False)
    attempt: AttemptSpec = channel.recv()
    remember_secrets(attempt.job.project, attempt.job.pipeline)
    answer: TaskOutput | EskerError
    try:
        answer = _run(attempt, channel)
    except (Exception, KeyboardInterrupt) as raised:
        answer = explain(raised)
        # A traceback cannot be pickled, but -v should still show it.
        answer.add_note(mask("In the task's process:\n" + "".join(traceback.format_exception(raised))))
    channel.send(answer)


if __name__ == "__main__":
    main()
