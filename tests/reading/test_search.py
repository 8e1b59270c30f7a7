"""What `search` looks in, and what it ignores."""

import unicodedata

import pytest

from esker.reading.search import fold, matches


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        ("Zürich", "zurich"),
        (unicodedata.normalize("NFD", "Zürich"), "ZÜRICH"),
        ("Straße", "STRASSE"),
        ("STRAẞE", "strasse"),
        ("Tromsø", "tromso"),
        ("Łódź", "lodz"),
        ("Ærø", "aero"),
        ("İstanbul Diyarbakır", "istanbul DIYARBAKIR"),
        ("Đà Nẵng", "da nang"),
        ("Αθήνας", "ΑΘΗΝΑΣ"),
        ("CO₂ ﬁgures ＧＤＰ", "co2 figures gdp"),
        ("Côte d’Ivoire", "cote d'ivoire"),
    ],
)
def test_accents_are_ignored_both_ways(written, typed):
    assert matches(fold(written), typed)
    assert matches(fold(typed), written)


@pytest.mark.parametrize(("written", "typed"), [("कुल", "कल"), ("한국", "하"), ("ガス", "カス")])
def test_marks_that_spell_a_word_are_kept(written, typed):
    assert matches(fold(written), written)
    assert not matches(fold(written), typed)


def test_nested_field_names_are_searched(esker):
    legs = {"type": "list", "items": {"type": "object", "fields": {"material": "string"}}}
    esker.dataset({"legs": legs}, '[{"legs": [{"material": "steel"}]}]', file="in.json", title="Zürich")
    esker.push()
    for words in ("material", "legs.material", "zurich MATÉRIAL"):
        assert "acme/t.x" in esker("search", words).out
    for words in ("steel", "lineage"):
        assert not esker("search", words).out
