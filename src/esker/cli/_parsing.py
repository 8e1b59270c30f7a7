"""Patches Invoke's parsing of Esker's commands, for `invoke` and `esker` alike. Other tasks parse as before.

Invoke has no optional positionals, refuses `--pipeline_code`, lets a core flag after a task pass unnoticed, and exits 1
on a usage error. Its help does not show that a repeatable flag takes a value.
This is the only module that reaches into Invoke, whose major version is pinned for that reason.
"""

import re
import sys
from collections.abc import Iterable, Sequence
from functools import partialmethod
from typing import Any, NoReturn

from invoke.exceptions import Exit
from invoke.parser import parser
from invoke.parser.parser import ParseMachine
from invoke.program import Program
from invoke.vendor.lexicon import Lexicon

from esker.cli._command import Command, CommandArgument, report
from esker.cli._help import command_help, overview
from esker.cli._output import Output
from esker.support.errors import UsageError, did_you_mean

_invoke_init = ParseMachine.__init__
_invoke_handle, _invoke_complete_flag = ParseMachine.handle, ParseMachine.complete_flag
_invoke_parse_tasks, _invoke_print_task_help = Program.parse_tasks, Program.print_task_help

# Their argument is free text or a folder, so any word may be it.
_TAKE_ANY_WORD = ("hub.site", "init", "search")
# These start a new command even where an argument could stand. Never add to them: a script that passes the new name as
# an argument would change its meaning.
_ALWAYS_CHAIN = """
    add audit cancel capture check diff doctor explain export graph history hub.add-member hub.add-user
    hub.create-token hub.gc hub.remove-member hub.repair hub.revoke-token hub.serve hub.site hub.tokens
    hub.verify init lineage list login logout logs manifest new pause preview pull push releases remove resume
    retry run schema search status steps sync test tick trace upgrade validate view whoami yank
""".split()  # noqa: SIM905
# SQL that begins with a comment: it has a second line, and is no --flag=value.
_COMMENTED = re.compile(r"--(?![\w-]+=).*\n|--[^a-z].*\n")


def _is_flag(token: str) -> bool:
    return token.startswith("-") and not _COMMENTED.match(token)


def _arguments(context: Any) -> list[CommandArgument]:
    return [arg for arg in context.args.values() if isinstance(arg, CommandArgument)] if context else []


def _free_positionals(context: Any) -> list[CommandArgument]:
    return [arg for arg in _arguments(context) if arg.option.positional and arg.raw_value is None]


def _starts_command(machine: Any, token: str) -> bool:
    if token not in machine.contexts:
        return False
    if not (free := _free_positionals(machine.context)):
        return True
    # A task of the user's own has none of these arguments, and chains.
    chains = all(arg.command_name in _ALWAYS_CHAIN for arg in _arguments(machine.contexts[token]))
    return chains and free[0].command_name not in _TAKE_ANY_WORD


def _refuse(message: str, remedy: str | None = None) -> NoReturn:
    words = " ".join(sys.argv).replace("=", " ")
    report(Output("json" if "--format json" in words else "text"), UsageError(message, remedy=remedy), 2)
    raise Exit(code=2)


def _refuse_command(name: str, known: Iterable[str]) -> NoReturn:
    _refuse(f"no command is called {name!r}", did_you_mean(name, known) or "see 'esker --help'")


def _patched_handle(machine: Any, token: str) -> None:
    context, arguments = machine.context, _arguments(machine.context)
    flag = token.replace("_", "-")
    if not arguments:
        if not machine.ignore_unknown and context is machine.initial and token not in machine.contexts:
            _refuse_command(token, machine.contexts)
        _invoke_handle(machine, token)
    elif machine.flag and machine.flag.takes_value and not machine.flag_got_value:
        if token.startswith("-") and flag in context.flags:
            _refuse(f"--{machine.flag.option.flag} needs a value")
        try:
            machine.see_value(token)
        except ValueError:
            _refuse(f"--{machine.flag.option.flag} takes a whole number, not {token!r}")
    elif token in ("-h", "--help"):
        machine.initial.flags["--help"].value = context.name
    elif _is_flag(token):
        if flag not in context.flags:
            remedy = did_you_mean(flag, context.flags) or f"see 'esker {context.name} --help'"
            _refuse(f"{context.name} has no flag {token}", remedy)
        machine.switch_to_flag(flag)
    elif _starts_command(machine, token):
        _complete(machine)
        machine.see_context(token)
    else:
        free = _free_positionals(context)
        if not free:
            _refuse(f"{context.name} does not take {token!r}", did_you_mean(token, machine.contexts))
        free[0].value = token


def _complete(machine: Any) -> None:
    if machine.flag and machine.flag.takes_value and not machine.flag_got_value:
        _refuse(f"--{machine.flag.option.flag} needs a value")
    machine.flag = None


def _patched_complete_flag(machine: Any) -> None:
    if isinstance(machine.flag, CommandArgument):
        _complete(machine)
    else:
        _invoke_complete_flag(machine)


def _patched_init(machine: Any, initial: Any, contexts: Any, ignore_unknown: bool) -> None:
    # Invoke would deep-copy every command here, although it copies each one again before it changes it.
    _invoke_init(machine, initial, Lexicon(), ignore_unknown)
    machine.contexts = contexts


def _patched_parse_tasks(program: Any, commands: Sequence[Command]) -> None:
    """`help` and `help NAME`, unless the project has a task of that name."""
    words = program.core.unparsed
    if words[:1] != ["help"] or "help" in (known := program.collection.task_names):
        _invoke_parse_tasks(program)
        return
    if not (names := [word.replace("_", "-") for word in words[1:] if word not in ("help", "-h", "--help")]):
        Output().result(overview(program.binary_names[0], commands), indent=False)
    program.parser = program._make_parser()
    for name in names:
        if name not in program.parser.contexts:
            _refuse_command(name, known)
        program.print_task_help(name)
    raise Exit


def _patched_print_task_help(program: Any, name: str) -> None:
    if isinstance(task := program.collection[name], Command):
        Output().result(command_help(program.binary_names[0], task), indent=False)
    else:
        _invoke_print_task_help(program, name)


def patch_invoke(commands: Sequence[Command]) -> None:
    Program.parse_tasks = partialmethod(_patched_parse_tasks, commands)  # type: ignore[assignment]
    Program.print_task_help = _patched_print_task_help  # type: ignore[assignment]
    parser.is_flag = _is_flag  # type: ignore[assignment]
    ParseMachine.__init__ = _patched_init  # type: ignore[assignment]
    ParseMachine.handle = _patched_handle  # type: ignore[assignment]
    ParseMachine.complete_flag = _patched_complete_flag  # type: ignore[assignment]
