"""Turns a plain function into an Invoke task.

The function takes an `Output`, then its positional arguments, then its flags as keyword-only parameters. Each is
`Annotated[type, "help"]`, with a type of bool, int, str or Sequence[str] (repeatable). A third item spells the flag
differently from its parameter. Flags that commands share are a TypedDict, taken as `**flags: Unpack[...]`. Every
command also gets `--format` and `-v`.

The function either yields its document and then the lines of its text form, or prints through the `Output` itself.
"""

import inspect
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Unpack, get_args, get_origin

from invoke.context import Context
from invoke.exceptions import Exit
from invoke.parser.argument import Argument
from invoke.tasks import Task

from esker.cli._output import Dim, Output, Shown, ignoring_broken_pipe
from esker.support.errors import ConfigError, EskerError, UnknownName, UsageError, explain

# Exit codes that a group of commands gives to some errors, in place of the errors' own.
Exits = Mapping[type[EskerError], int]
AUTHORING: Exits = {ConfigError: 1}
OPERATING: Exits = {UnknownName: 4}
Function = Callable[..., Shown | None]
SHORT_FLAGS = {"output": "o", "verbose": "v"}


@dataclass(frozen=True)
class Option:
    """A command's flag or positional argument."""

    parameter: str
    flag: str
    kind: type
    default: Any
    help: str
    positional: bool = False
    required: bool = False

    @property
    def word(self) -> str:
        """What stands for the value in a usage line."""
        return self.flag.upper().replace("-", "_")


class CommandArgument(Argument):
    """Marks the arguments of Esker's commands, whose parsing `_parsing.py` patches."""

    def __init__(self, option: Option, command_name: str) -> None:
        names = [option.flag, *SHORT_FLAGS.get(option.flag, "")]
        super().__init__(names=names, kind=option.kind, default=option.default, help=option.help)
        self.option, self.command_name = option, command_name


class Command(Task[Function]):
    """An Invoke task that checks its arguments, calls its function, and turns an error into a message and exit code."""

    def __init__(
        self, function: Function, name: str, exits: Exits, formats: Sequence[str], changes: bool, indent: bool
    ):
        self.function, self.exits, self.formats, self.changes = function, exits, formats, changes
        self.indent = indent
        self.options = [
            *map(_option, _parameters(function)),
            Option("format", "format", str, "text", f"How to print: {', '.join(formats)}."),
            Option("verbose", "verbose", bool, False, "Show more, and the traceback of an error."),
        ]

        parameters = {option.flag: option.parameter for option in self.options}

        def body(context: Context, **values: Any) -> None:
            self._call(context, {parameters.get(flag, flag): value for flag, value in values.items()})

        self.summary = body.__doc__ = function.__doc__ or ""
        super().__init__(body, name=name.rpartition(".")[2], positional=[])
        self.full_name = name

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        return [CommandArgument(option, self.full_name) for option in self.options]

    def _call(self, context: Context, values: dict[str, Any]) -> None:
        # Invoke turns this off, which makes every import from a checkout compile again.
        sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))
        output = Output(values.pop("format", "text"), values.pop("verbose", False))
        try:
            if output.format not in self.formats:
                raise UsageError(f"--format is one of {', '.join(self.formats)}, not {output.format!r}")
            for option in self.options:
                if option.required and values.get(option.parameter) is None:
                    missing = option.flag.upper() if option.positional else f"--{option.flag}"
                    raise UsageError(f"{self.full_name} needs {missing}", remedy=f"see 'esker {self.full_name} --help'")
            if context.config.run.dry and (self.changes or values.get("output")):
                output.remark([Dim(f"--dry: {self.full_name} was not run")])
                return
            with _terminate_as_interrupt(), ignoring_broken_pipe():
                if shown := self.function(output, **values):
                    output.show_yielded(shown, self.indent)
        except (Exception, KeyboardInterrupt) as raised:
            error = explain(raised)
            code = next((code for kind, code in self.exits.items() if isinstance(error, kind)), error.exit_code)
            report(output, error, code)
        if output.exit_code:
            raise Exit(code=output.exit_code)


def report(output: Output, error: EskerError, exit_code: int) -> None:
    output.problem(error)
    output.exit_code = exit_code
    if output.format == "json":
        from esker.api._document import ErrorDocument, Problem

        output.show(ErrorDocument(error=Problem.of(error, exit_code)), lambda document: [])


def command(
    name: str, *, changes: bool, exits: Exits | None = None, formats: Sequence[str] = (), indent: bool = True
) -> Callable[[Function], Command]:
    """`changes` says whether the command may write anything without --output, so that `invoke --dry` can leave it out.

    `exits` overrides the exit codes of errors, and `formats` adds to text and json. `indent` is for yielded lines.
    """
    return lambda function: Command(function, name, exits or {}, ("text", "json", *formats), changes, indent)


def pairs(flag: str, texts: Iterable[str]) -> dict[str, str]:
    """The values of a repeated NAME=VALUE flag."""
    for text in texts:
        if "=" not in text:
            raise UsageError(f"{flag} takes NAME=VALUE")
    return dict(text.split("=", 1) for text in texts)


def _parameters(function: Function) -> Iterator[inspect.Parameter]:
    for parameter in list(inspect.signature(function).parameters.values())[1:]:
        if parameter.kind is not parameter.VAR_KEYWORD:
            yield parameter
        elif get_origin(parameter.annotation) is Unpack:
            for name, annotation in get_args(parameter.annotation)[0].__annotations__.items():
                default = False if get_args(annotation)[0] is bool else None
                yield inspect.Parameter(name, parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        else:
            yield from get_args(parameter.annotation)[1]


def flags_of(model: type, without: Sequence[str] = ()) -> list[inspect.Parameter]:
    """The fields of a dataclass that have a help text, for a command's `**flags: Annotated[Any, flags_of(...)]`."""
    fields = inspect.signature(model).parameters.values()
    return [field for field in fields if get_origin(field.annotation) is Annotated and field.name not in without]


def _option(parameter: inspect.Parameter) -> Option:
    annotation, help, *flag = get_args(parameter.annotation)
    kind = list if get_origin(annotation) is Sequence else (get_args(annotation) or (annotation,))[0]
    required = parameter.default is parameter.empty
    return Option(
        parameter=parameter.name,
        flag=flag[0] if flag else parameter.name.replace("_", "-"),
        kind=kind,
        default=None if required else parameter.default,
        help=help,
        positional=parameter.kind is not parameter.KEYWORD_ONLY,
        required=required,
    )


@contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    """SIGTERM, which is how CI cancels a job, unwinds like Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
