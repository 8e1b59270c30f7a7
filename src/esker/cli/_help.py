"""The help pages: every command in its group, and one command's arguments, flags and example."""

import re
import shutil
import textwrap
from collections.abc import Iterator, Sequence

from esker.cli._command import SHORT_FLAGS, Command, Option

# Each command is listed by its example, whose first word is its name.
GROUPS = {
    "Start": (
        "init mydata",
        "new shop.orders --source orders.csv",
        "doctor",
    ),
    "Author": (
        "list",
        "preview shop.orders --limit 5",
        "capture shop.orders --rows 5",
        "test shop.orders --update",
        "validate",
        "review --against main --samples 3",
        "lineage shop.orders --column total",
    ),
    "Publish": (
        "run shop.orders --source samples/orders.csv",
        "check shop.orders",
        "push shop.orders --with-upstream",
        "yank acme/shop.orders@1.2.0+r7 --reason 'prices are in cents'",
        "login --hub https://hub.example.org",
        "whoami --hub https://hub.example.org",
        "logout --hub https://hub.example.org",
    ),
    "Read": (
        "search orders --hub https://hub.example.org",
        "view acme/shop.orders --limit 5",
        "schema acme/shop.orders@1.2.0",
        "manifest acme/shop.orders --raw",
        "releases acme/shop.orders --limit 10",
        """sql 'select day, sum(total) from "acme/shop.orders" group by day' -o daily.csv""",
        "export acme/shop.orders --as xlsx --no-provenance",
        "pull acme/shop.orders -o orders",
        "diff acme/shop.orders@1.0.0 acme/shop.orders -o changes.csv",
        "trace acme/shop.orders --key 1042 --history",
        "reproduce acme/shop.orders@1.2.0+r7",
        "add 'acme/shop.orders@^1.0'",
        "sync -o data",
        "upgrade --check",
        "remove shop.orders",
    ),
    "Operate": (
        "tick --push",
        "status --check",
        "graph --format mermaid",
        "steps shop.orders --latest",
        "explain shop.orders --task-code build --latest",
        "logs shop.orders --task-code build --latest",
        "history shop.orders --limit 5",
        "retry shop.orders --latest",
        "pause shop.orders --reason 'the source is being moved'",
        "resume shop.orders",
        "cancel shop.orders --reason 'the wrong file was sent'",
        "audit shop.orders --since 2026-01-01",
    ),
    "Run a hub": (
        "hub.serve --store hub --port 8750",
        "hub.site site",
        "hub.add-user ada --email ada@example.org",
        "hub.add-member acme ada",
        "hub.remove-member acme ada",
        "hub.create-token ada --owner acme --expires 90d",
        "hub.tokens ada",
        "hub.revoke-token TOKEN_ID",
        "hub.verify acme/shop.orders",
        "hub.repair acme/shop.orders",
        "hub.compact acme/shop.orders --keep 3",
        "hub.gc",
    ),
}
EXAMPLES = {example.split()[0]: example for examples in GROUPS.values() for example in examples}
_FIRST_STEPS = (
    ("init mydata && cd mydata", "Make a project."),
    ("new shop.orders --source orders.csv", "Draft a pipeline from your file."),
    ("push shop.orders", "Test, build and publish it."),
)
# What a flag's value is called, where the flag's own name would not say.
_VALUES = {"accounts": "URL", "against": "GIT_REF", "as": "FORM", "hub": "URL", "output": "PATH", "store": "URL"}
# A help text may begin by naming the value, as in "NAME=VALUE: override a var".
_NAMED_VALUE = re.compile(r"([A-Z_=\[\]]+): (.)")
_WIDEST_PAGE, _NARROWEST_TEXT = 120, 30


def overview(program: str, commands: Sequence[Command]) -> Iterator[str]:
    first_sentences = {command.full_name: re.split(r"(?<=\.) ", command.summary)[0] for command in commands}
    yield "Esker publishes validated, versioned datasets from one YAML file. To start:"
    yield ""
    yield from _columns([(f"{program} {words}", text) for words, text in _FIRST_STEPS])
    for title, examples in GROUPS.items():
        names = [example.split()[0] for example in examples]
        rows = [(name, first_sentences[name]) for name in names]
        yield from ("", f"{title}:", *_columns(rows, max(map(len, EXAMPLES))))
    yield from ("", "More:")
    yield from _columns(
        [
            (f"{program} help COMMAND", "Show a command's flags, and an example."),
            (f"{program} --dry COMMAND", "Skip the command if it could change something."),
            (f"{program} --version", "Show the version."),
        ]
    )


def command_help(program: str, command: Command) -> Iterator[str]:
    places = [o.word if o.required else f"[{o.word}]" for o in command.options if o.positional]
    required = [_flag(o)[0] for o in command.options if o.required and not o.positional]
    yield " ".join(["Usage:", program, command.full_name, *places, *required, "[FLAGS]"])
    yield from ("", *textwrap.wrap(command.summary, _page_width()))
    arguments = [(o.word, f"{o.help} Also as --{o.flag}.") for o in command.options if o.positional]
    flags = [_flag(option) for option in command.options if not option.positional]
    width = max(len(name) for name, _ in (*arguments, *flags))
    if arguments:
        yield from ("", "Arguments:", *_columns(arguments, width))
    yield from ("", "Flags:", *_columns(flags, width))
    yield from ("", "Example:", f"  {program} {EXAMPLES[command.full_name]}")


def _flag(option: Option) -> tuple[str, str]:
    """The flag as it is typed, with a word for its value if it takes one, and its help."""
    names = f"-{short}, --{option.flag}" if (short := SHORT_FLAGS.get(option.flag)) else f"--{option.flag}"
    if option.kind is bool:
        return names, option.help
    value, text = "N" if option.kind is int else _VALUES.get(option.flag, option.word), option.help
    if named := _NAMED_VALUE.match(text):
        value, text = named[1], named[2].upper() + text[named.end() :]
    if option.required:
        text += " Required."
    elif option.default not in (None, "", ()) and "Default" not in text:
        text += f" Default: {option.default}."
    return f"{names} {value}", text


def _page_width() -> int:
    return min(shutil.get_terminal_size((_WIDEST_PAGE, 0)).columns, _WIDEST_PAGE)


def _columns(rows: Sequence[tuple[str, str]], width: int = 0) -> Iterator[str]:
    width = width or max(len(name) for name, _ in rows)
    for name, text in rows:
        lines = textwrap.wrap(text, max(_page_width() - width - 5, _NARROWEST_TEXT), break_on_hyphens=False)
        yield from (f"  {'' if place else name:{width}}  {line}" for place, line in enumerate(lines))
