"""Columns line up whatever the script, and a note stands with its own pipeline."""

import re
import unicodedata

import pytest
from harness import BIN

from esker.cli import publish
from esker.cli._output import Output, aligned
from esker.support.errors import UsageError

PLACES = ["東京都", "Zu\u0308rich", "น้ำ", "🙂", "Oslo"]


def starts(lines, mark):
    """The terminal columns at which `mark` starts."""

    def width(character):
        return 0 if unicodedata.category(character) == "Mn" else 1 + (unicodedata.east_asian_width(character) == "W")

    return [sum(map(width, line[: line.index(mark)])) for line in lines if mark in line]


def test_columns_line_up(esker):
    esker.dataset({"k": "string", "v": "string"}, "k,v\n" + "".join(f"{place},here\n" for place in PLACES))
    esker.push()
    for words in (("view", "t.x"), ("preview", "t.x"), ("sql", 'select k, v from "t.x"')):
        assert starts(esker(*words).lines, "here") == [10] * len(PLACES)
    assert aligned([("a\tb", "x"), ("a\nb", "x"), ("\u0308", "x")]) == ["a\\tb  x", "a\\nb  x", "\u0308      x"]


def test_bad_rows_line_up(esker):
    for place in PLACES:
        esker.write(f"pipelines/t.x/{place}.csv", "n\nmany\n")
    esker.dataset({"n": "integer"}, file="*.csv")
    for text in (esker.fails(), esker("preview", "t.x", code=None).out):
        found = starts(text.splitlines(), "'many'")
        assert found == [found[0]] * len(PLACES)


@pytest.fixture
def three(esker):
    """Each pipeline filters another number of rows, so that its note can be told from the others."""
    for count, id in enumerate(("t.a", "t.b", "t.c"), 1):
        esker.dataset({"n": "integer"}, "n\n1\n2\n3\n4\n", id=id, where=f"n > {count}", cadence="daily")
        esker.write(f"pipelines/{id}/fixtures/raw_one.json", '{"n": "4"}')
        esker.write(f"pipelines/{id}/fixtures/expected_one.json", '{"n": 4}')
    return esker


def blocks(esker, words):
    """What a terminal shows, split at blank lines, by the pipeline that each part begins with."""
    text = esker.spawn("-c", f"'{BIN}/esker' {words} 2>&1", program="sh", code=None).out
    return {re.match(r"  (?:acme/)?(t\.\w)", block)[1]: block for block in text.split("\n\n")}


@pytest.mark.slow
@pytest.mark.parametrize("words", ["push --all --jobs 3", "tick"])
def test_a_note_is_under_its_own_pipeline(three, words):
    filtered = {id: re.findall(r"note: (\d) of 4", block) for id, block in blocks(three, words).items()}
    assert filtered == {"t.a": ["1"], "t.b": ["2"], "t.c": ["3"]}


@pytest.mark.parametrize("form", ["text", "json"])
def test_stderr_alone_names_the_pipeline(three, form):
    said = three("run", "--all", "--format", form).err
    assert re.findall(r"  (t\.\w):\n  note: (\d) of 4", said) == [("t.a", "1"), ("t.b", "2"), ("t.c", "3")]
    assert three("run", "t.a", "--format", form).err.startswith("  note: 1 of 4")


@pytest.mark.slow
def test_the_note_of_a_check_is_under_its_dataset(three):
    three("push", "--all")
    three.dataset({"n": "string"}, id="t.a", version="2.0.0")
    assert [id for id, block in blocks(three, "check --all").items() if "note: pushing t.a" in block] == ["t.a"]


def test_a_wait_is_told_at_once_and_no_note_is_lost(capsys):
    def run(events, on_report):
        events.about("t.a").warn("held")
        events.about("t.a").note("waiting", urgent=True)
        assert capsys.readouterr().err == "  note: t.a: waiting\n"
        raise UsageError("stopped")

    with pytest.raises(UsageError):
        publish.Reporter(Output(), several=True).show("", run)
    assert capsys.readouterr().err == "  t.a:\n  warning: held\n"
