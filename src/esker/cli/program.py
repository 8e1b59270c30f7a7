"""Gathers the commands into the collection that `invoke` and `esker` both run."""

import atexit
import gc
import io
import pkgutil
import sys
from importlib import import_module
from pathlib import Path

from invoke.collection import Collection
from invoke.program import Program

import esker
from esker.cli._command import Command
from esker.cli._help import overview
from esker.cli._output import Output, ignoring_broken_pipe
from esker.cli._parsing import patch_invoke


def commands() -> list[Command]:
    """Every command defined in this package. Its modules import nothing heavy until a command runs."""
    names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name != "program"]
    values = [value for name in names for value in vars(import_module(f"esker.cli.{name}")).values()]
    return sorted({v.full_name: v for v in values if isinstance(v, Command)}.values(), key=lambda c: c.full_name)


def _collection() -> Collection:
    root = Collection()
    for command in commands():
        group = command.full_name.rpartition(".")[0]
        if group and group not in root.collections:
            root.add_collection(Collection(group))
        (root.collections[group] if group else root).add_task(command)
    return root


def _prepare_process() -> None:
    patch_invoke(commands())
    # Imports make many objects and no garbage; collecting less often, and not at exit, saves a tenth of a short run.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        # Scripts parse lines that hold "·" and "→", whatever the locale.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


_prepare_process()
namespace = _collection()


class EskerProgram(Program):
    """`esker`, whose help leaves out Invoke's own options. They still work."""

    def print_help(self) -> None:
        Output().result(overview(self.binary, commands()), indent=False)


def main() -> None:
    with ignoring_broken_pipe():
        EskerProgram(
            name="Esker", binary="esker", binary_names=["esker"], version=esker.__version__, namespace=namespace
        ).run()
