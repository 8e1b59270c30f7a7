"""Sandboxed Jinja over `vars`, `env`, `run_date`, `since` and the `for_each` names."""

import os
import traceback
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache, lru_cache, partial
from types import FrameType
from typing import TYPE_CHECKING, Any

from esker.config.escaping import SqlDialect, address_from, sql_from, url_from
from esker.config.model_errors import Keys, Problems
from esker.support.errors import ConfigError, Finding, Location, did_you_mean
from esker.support.masking import MASK, remember, without_credentials

if TYPE_CHECKING:
    import jinja2

NAMES = ("vars", "env", "run_date", "since")
TASK_NAMES = ("vars", "env", "run_date")
# A webhook's `body` also has the members of what would be posted without it.
BODY_NAMES = (*TASK_NAMES, "text", "document", "pipeline", "run", "pause", "tasks", "blocked_by_failures")
# Delimits each substituted value in a rendered template, so that it can be escaped. No value can contain it.
_DELIMITER = uuid.uuid4().hex


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


@cache
def _environment() -> "jinja2.Environment":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    # No comment syntax: "{#" is ordinary in shell arguments and addresses.
    return ImmutableSandboxedEnvironment(
        undefined=StrictUndefined, keep_trailing_newline=True, comment_start_string="\0#", comment_end_string="#\0"
    )


@lru_cache(maxsize=256)
def _compiled(text: str) -> "jinja2.Template":
    """Marks the edges of each bare `{{ name }}`. What the template filters or sets is left to the template."""
    from jinja2 import nodes

    tree = _environment().parse(text)
    assigned = {
        name.name for node in tree.find_all(nodes.Assign) for name in node.find_all(nodes.Name) if name.ctx == "store"
    }

    def is_bare(node: nodes.Node) -> bool:
        if isinstance(node, nodes.Getattr | nodes.Getitem):
            return is_bare(node.node)
        return isinstance(node, nodes.Name) and node.name not in assigned

    def mark(block: nodes.Node) -> None:
        for node in block.iter_child_nodes():
            if isinstance(node, nodes.Output):
                edge = nodes.TemplateData(_DELIMITER)
                node.nodes = [new for old in node.nodes for new in ((edge, old, edge) if is_bare(old) else (old,))]
            elif isinstance(node, nodes.If | nodes.For):
                mark(node)

    mark(tree)
    tree.set_environment(_environment())
    return _environment().from_string(tree)


class _Lookup:
    """`vars` or `env` in a template. It has no attributes of its own, so any name, even `items`, is looked up."""

    def __init__(self, find: Callable[[str], Any]) -> None:
        self._find = find

    def __getitem__(self, name: str) -> Any:
        return self._find(name)

    def __contains__(self, name: str) -> bool:
        return isinstance(self._find(name), str)


@dataclass(frozen=True)
class Scope:
    """The values that templates may use. `extra` holds `since` and the `for_each` names.

    The `verbatim` variables came from `--var`, and are never templates.
    """

    variables: Mapping[str, str]
    run_date: date
    extra: Mapping[str, Any] = field(default_factory=dict)
    verbatim: frozenset[str] = frozenset()
    # False for someone else's pipeline, which finds `env` empty.
    has_env: bool = True

    def with_values(self, **values: Any) -> "Scope":
        return replace(self, extra={**self.extra, **values})

    def render(self, text: str, where: Location | None = None, *, env: bool = True) -> str:
        """Values read from `env` are remembered as secrets. With `env=False`, reading one is an error."""
        return self._render(text, where, _secret if env else _refused)

    def render_address(self, text: str, where: Location | None, data: Collection[str]) -> str:
        """`render` for a source's address. The values in `data` came from a dataset, so they are escaped."""
        return self._render(text, where, _secret, partial(address_from, data=data))

    def render_sql(self, text: str, dialect: SqlDialect, where: Location | None = None) -> str:
        """`render` for a database's query: a value inside quotes stays inside them."""
        return self._render(text, where, _secret, partial(sql_from, dialect=dialect))

    def render_query(self, text: str, file: str) -> str:
        """`render` for a `query_file`: it cannot read `env`, and an error points at its line."""
        try:
            return self._render(text, Location(file), _refused, partial(sql_from, dialect=SqlDialect("postgresql")))
        except ConfigError as error:
            cause = error.__cause__ or error
            lines = [line for frame, line in traceback.walk_tb(cause.__traceback__) if _is_in_template(frame)]
            where = Location(file, getattr(cause, "lineno", None) or (lines[-1] if lines else 1))
            raise ConfigError.of([Finding(where, f"query_file: {cause}")]) from error

    def render_all(self, value: Any, where: Location | None = None) -> Any:
        """`render` for every text in a nested value."""
        if isinstance(value, dict):
            return {name: self.render_all(item, where) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.render_all(item, where) for item in value]
        return self.render(value, where) if isinstance(value, str) else value

    def recorded(self, text: str, where: Location | None = None, data: Collection[str] = ()) -> str:
        """An address for lineage: `***` for every value from `env`, and no credentials."""
        return without_credentials(self._render(text, where, _masked, partial(address_from, data=data)))

    def variable(self, name: str, where: Location | None = None) -> str:
        """A var's value, which may itself use `run_date` and other vars."""
        if name in self.verbatim:
            return self.variables[name]
        others = {other: text for other, text in self.variables.items() if other != name}
        return replace(self, variables=others).render(self.variables[name], where, env=False)

    def values(self) -> dict[str, Any]:
        """What a user's Python function is given."""
        variables = {name: self.variable(name) for name in self.variables}
        return {"vars": variables, "env": _Environ() if self.has_env else {}, "run_date": self.run_date, **self.extra}

    def _render(
        self,
        text: str,
        where: Location | None,
        env: Callable[[str], Any],
        join: Callable[[Sequence[str]], str] = url_from,
    ) -> str:
        if not is_template(text):
            return text
        from jinja2 import StrictUndefined

        def variable(name: str) -> Any:
            if name in self.variables:
                return self.variable(name, where)
            hint = (
                did_you_mean(name, self.variables)
                or f"add it to vars in esker.yaml, or use 'esker run ID --var {name}=VALUE'"
            )
            return StrictUndefined(f"vars.{name} is not defined; {hint}")

        env = env if self.has_env else lambda name: StrictUndefined(f"env.{name} was not kept, and yours is not read")
        try:
            names = {**self.extra, "vars": _Lookup(variable), "env": _Lookup(env), "run_date": self.run_date}
            return join(_compiled(text).render(names).split(_DELIMITER))
        except ConfigError:
            raise
        except Exception as error:
            raise ConfigError(f"cannot fill in {text!r}: {error}", where=where) from error


class _Environ(dict[str, str]):
    """The environment, for Python functions. A value becomes a secret when it is read."""

    def __init__(self) -> None:
        super().__init__(os.environ)

    def __getitem__(self, name: str) -> str:
        remember(value := super().__getitem__(name))
        return value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401


def _is_in_template(frame: FrameType) -> bool:
    """Jinja rewrites a traceback so that its frames have the template's own line numbers."""
    return frame.f_code.co_filename == "<template>"


def _secret(name: str) -> Any:
    from jinja2 import StrictUndefined

    if name not in os.environ:
        return StrictUndefined(f"the environment variable {name} is not set")
    remember(os.environ[name])
    return os.environ[name]


def _masked(name: str) -> Any:
    return MASK if name in os.environ else _secret(name)


def _refused(name: str) -> Any:
    raise ValueError("env holds secrets, so it cannot be used in vars or for_each, or in a query_file")


def names_mentioned(text: str) -> set[str]:
    """Every name that a template reads, also those that it can do without. A malformed one has none."""
    if not is_template(text):
        return set()
    from jinja2 import TemplateSyntaxError, meta

    try:
        return meta.find_undeclared_variables(_environment().parse(text))
    except TemplateSyntaxError:
        return set()


def names_used(text: str) -> set[str]:
    """The names that a template needs, such as `since` and `env.API_KEY`. Raises ValueError if it is malformed.

    A name that has a `default` or is tested with `defined` is not needed.
    """
    if not is_template(text):
        return set()
    from jinja2 import TemplateSyntaxError, meta, nodes

    try:
        tree = _environment().parse(text)
        names = meta.find_undeclared_variables(tree)
    except TemplateSyntaxError as error:
        raise ValueError(f"{text!r} is not a valid template: {error.message}") from None
    guards = [node for node in tree.find_all((nodes.Filter, nodes.Test)) if isinstance(node, nodes.Filter | nodes.Test)]
    optional = [node.node for node in guards if node.name in ("default", "d", "defined", "undefined")]
    for node in tree.find_all(nodes.Getattr):
        if isinstance(node.node, nodes.Name) and node.node.name in ("vars", "env") and node not in optional:
            names.add(f"{node.node.name}.{node.attr}")
    return names - {node.name for node in optional if isinstance(node, nodes.Name)}


def texts_in(value: Any, keys: Keys) -> Iterator[tuple[Keys, str]]:
    """Every text in an option, with the keys that lead to it."""
    if isinstance(value, str):
        yield keys, value
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from texts_in(item, (*keys, position) if len(value) > 1 else keys)
    elif isinstance(value, dict) or hasattr(value, "model_fields_set"):
        for name, item in dict(value).items():
            yield from texts_in(item, (*keys, name.rstrip("_")))


def undefined_names(value: Any, keys: Keys, known: Sequence[str]) -> Problems:
    """The templates in an option that are malformed, or need a name that is not known."""
    for place, text in texts_in(value, keys):
        try:
            unknown = sorted({used.partition(".")[0] for used in names_used(text)}.difference(known))
        except ValueError as error:
            yield place, str(error)
        else:
            if unknown:
                yield place, f"{unknown[0]!r} is not defined; templates here have {', '.join(known)}"
