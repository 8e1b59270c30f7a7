"""`validate` holds each YAML file to the JSON Schema that an editor uses."""

import pytest

HEAD = "id: t.x\nschema_version: 1.0.0\nfields: {k: string}\n"


@pytest.mark.parametrize(
    "lines",
    [
        "source: {url: in.csv, skip_lines: '2', trim: no, headers: }\n",
        "source: {url: in.csv, skip_footer: 1_000, trim: 1}\nstrict: 'True'\nchecks:\non_duplicate:\ntasks:\n",
        "source: {url: in.csv}\ntasks: {a: {shell: [echo], retry_backoff: '1.50', needs: , active: ON}}\n",
    ],
)
def test_the_schemas_accept_every_ordinary_spelling_that_esker_does(esker, lines):
    esker.write("esker.yaml", "esker: '1'\nowner: acme\nvars:\nlimits: {columns: '500'}\nhub_single_writer: off\n")
    esker.write("pipelines/x.yaml", HEAD + lines)
    assert esker.json("validate")["findings"] == []


def test_what_only_an_editor_would_refuse_is_a_warning_at_its_line(esker):
    esker.write("esker.yaml", "owner: acme\nmemory_limit: 512000000.5\n")
    esker.write("pipelines/x.yaml", HEAD + "source:\n  url: in.json\n  explode: 2020\n")
    project, pipeline = esker.json("validate")["findings"]
    assert (project["file"], project["line"], project["severity"]) == ("esker.yaml", 2, "warning")
    assert (pipeline["file"], pipeline["line"], pipeline["severity"]) == ("pipelines/x.yaml", 6, "warning")
    assert pipeline["message"].startswith("source.explode: 2020 is not")
    assert "schemas/pipeline.json" in pipeline["message"]
