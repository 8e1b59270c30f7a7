"""The manual leaves no command, flag or YAML key out, and its links lead somewhere."""

import json
import re

import pytest
from harness import ROOT
from harness.manual import PAGES

from esker.cli.program import commands


def test_every_command_and_flag_is_documented():
    index = (ROOT / "docs/commands.md").read_text()
    rows = {
        command: re.search(rf"^\| \[`{re.escape(command.full_name)}[` ].*", index, re.MULTILINE)
        for command in commands()
    }
    assert [command.full_name for command, row in rows.items() if not row] == []
    flags = [
        f"{command.full_name} --{option.flag}"
        for command, row in rows.items()
        for option in command.options
        if not option.positional
        and option.flag not in ("format", "verbose")
        and f"`--{option.flag}`" not in row[0].replace("_", "-")
    ]
    assert flags == []


# For each model in schemas/, the sections that describe its keys. A page without a heading is one section.
KEY_SECTIONS = {
    "project.json": ["pipelines.md#The project file"],
    "Cluster": ["speed.md#Building on a cluster"],
    "Limits": ["limits.md"],
    "OnFailure": ["pipelines.md#The project file"],
    "Owner": ["pipelines.md#The project file"],
    "pipeline.json": [
        "pipelines.md#A pipeline",
        "projects.md#Models",
        "runs.md#Tasks",
        "runs.md#Gates between pipelines",
        "runs.md#Schedules",
    ],
    "Auth": ["sources.md#HTTP"],
    "Check": ["pipelines.md#Checks"],
    "Consumer": ["projects.md#Models"],
    "Database": ["sources.md#Databases"],
    "Explode": ["sources.md#Reshaping"],
    "Field": ["pipelines.md#Fields"],
    "Incremental": ["pipelines.md#Incremental datasets"],
    "OAuth2": ["sources.md#OAuth 2"],
    "Paginate": ["sources.md#Paging"],
    "PipelineNeed": ["runs.md#Gates between pipelines"],
    "References": ["pipelines.md#Checks"],
    "Source": ["sources.md"],
    "Span": ["sources.md"],
    "Split": ["sources.md#Reshaping"],
    "Task": ["runs.md#Tasks"],
    "TaskNeed": ["runs.md#Tasks"],
    "Unpivot": ["sources.md#Reshaping"],
}


def yaml_keys():
    """The keys of each model in the project's and the pipeline's schema."""
    models = {}
    for name in ("project.json", "pipeline.json"):
        schema = json.loads((ROOT / "schemas" / name).read_text())
        models |= {name: schema, **schema["$defs"]}
    keys = {
        name: {key for form in [model, *model.get("anyOf", ())] for key in form.get("properties", ())}
        for name, model in models.items()
    }
    return {name: found for name, found in keys.items() if found}


def section(address):
    """The text from a heading to the next one that is not below it."""
    page, _, heading = address.partition("#")
    text = (ROOT / "docs" / page).read_text()
    if not heading:
        return text
    return re.search(rf"^(#+) {heading}\n(.*?)(?=^(?!\1#)##+ |\Z)", text, re.MULTILINE | re.DOTALL)[2]


def keys_described(text):
    """The names that prose or a table writes as keys: `key`, `key: value` or `{key, other}`. Examples do not count."""
    spans = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    return {key for span in spans for key in re.findall(r"(?:^|(?<=\{)|(?<=, ))(\w+)(?=$|:(?: |$)|[,}])", span)}


def test_only_a_name_written_as_a_key_counts_as_described():
    text = "`a`, `b: c`, `{d: {e, f}}`, `esker g`, `--h`, `i.json`, `j://k`, l\n```yaml\nm: n\n```"
    assert keys_described(text) == set("abdef")


@pytest.mark.parametrize("model", sorted({*KEY_SECTIONS, *yaml_keys()}))
def test_every_yaml_key_is_documented(model):
    described = {key for address in KEY_SECTIONS[model] for key in keys_described(section(address))}
    assert sorted(yaml_keys()[model] - described) == []


def test_the_architecture_page_names_real_files():
    paths = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs/architecture.md").read_text())
    assert paths
    assert [path for path in paths if not (ROOT / path).exists() and not (ROOT / "src/esker" / path).exists()] == []


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES.values():
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
