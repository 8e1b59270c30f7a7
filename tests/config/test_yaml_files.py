"""Project and pipeline files: what they mean, and how their faults are reported."""

import json

import jsonschema
import pytest
import yaml
from harness import ROOT

HEAD = "id: t.x\nschema_version: 1.0.0\nsource: {url: in.csv}\n"


def findings(esker, text):
    esker.write("pipelines/x.yaml", text)
    return [line.removeprefix("  pipelines/x.yaml:") for line in esker("validate", code=1).lines]


def test_scalars_stay_as_typed(esker):
    esker.write("pipelines/in.csv", "on,n\nNO,null\n0012,~\n1.10,\n12:30,1\n")
    fields = "fields:\n  on: {type: string, enum: [NO, 0012, 1.10, 12:30]}\n"
    esker.write("pipelines/x.yaml", HEAD + fields + "  n: {type: integer, null_values: [null, ~], default: 010}\n")
    assert esker.build() == [("NO", 10), ("0012", 10), ("1.10", 10), ("12:30", 1)]


def test_anchors_merges_and_extensions(esker):
    esker.write("pipelines/in.csv", "a,b\n1,\n")
    shared = "x-count: &count {type: integer, required: true}\n"
    esker.write(
        "pipelines/x.yml", HEAD + shared + "fields:\n  a: *count\n  b: {required: no, <<: *count, x-note: hi}\n"
    )
    assert esker.build() == [(1, None)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_as_windows_saves_them(esker, encoding):
    esker.write("pipelines/in.csv", "Größe\n1\n")
    esker.write(
        "pipelines/x.yaml",
        (HEAD + "fields:\n  n: {type: integer, from: Größe}\n").replace("\n", "\r\n").encode(encoding),
    )
    assert esker.build() == [(1,)]


def test_all_faults_of_shape_are_reported_at_once(esker):
    text = (
        HEAD
        + "titel: Rain\nfields:\n  a: {type: strng}\n  a: string\n  b: {type: string, requird: false}\nactive: maybe\n"
    )
    found = findings(esker, text)
    assert [line.split(":")[0] for line in found] == ["4", "6", "7", "8", "9"]
    assert "did you mean 'title'" in found[0]
    assert "duplicate key 'a', first on line 6" in found[2]
    assert "did you mean 'required'" in found[3]


@pytest.mark.parametrize(
    ("tail", "line", "said"),
    [
        ("fields:\n  a: decimal\n", 5, "needs scale"),
        ("fields:\n  a: {type: integer, pattern: x}\n", 5, "applies to string"),
        ("fields:\n  a: {type: integer, minimum: 1.5}\n", 5, "integer"),
        ("fields:\n  a: {type: date, minimum: 2024-02-01, maximum: 2024-01-01}\n", 5, "larger than maximum"),
        ("fields:\n  a: {type: date, date_format: DD/MM/YYYY}\n", 5, "strptime"),
        ("fields:\n  a: {type: string, pattern: '(?=a)'}\n", 5, "RE2 and JavaScript"),
        ("fields:\n  a: {type: string, pattern: '(a'}\n", 5, "missing )"),
        ("fields:\n  a: {type: string, from: b, expr: '1'}\n", 5, "not both"),
        ("fields:\n  a: {type: string, description: one, two}\n", 5, "comma needs quotes"),
        ("fields:\n  a: string\n  A: string\n", 6, "only in case"),
        ("fields:\n  esker_x: string\n", 5, "reserved"),
        ("fields:\n  my name: string\n", 5, "from: 'my name'"),
        ("fields:\n  name: string\nkey: [nme]\n", 6, "did you mean 'name'"),
        ("fields:\n  a: string\nentity_type: thing\n", 6, "needs a key"),
        ("fields:\n  a: string\nkey: a\nincremental: {field: a}\n", 7, "not an integer"),
        ("fields:\n  a: string\nchecks:\n  - {max_nulls: 5%}\n", 7, "needs a field"),
        ("fields:\n  a: string\nchecks:\n  - {assert: b > 1}\n", 7, "not a field"),
        ("fields:\n  a: string\nchecks:\n  - {field: a, references: {pipeline: t.x, field: b}}\n", 7, "no field 'b'"),
        ("fields:\n  a: string\nmax_bad_rows: some\n", 6, "count such as 20"),
        ("fields:\n\ta: string\n", 5, "not tabs"),
        ("title:\xa0T\nfields:\n  a: string\n", 5, "no-break space"),
        ("fields:\n  a: string\n```\n", 6, "Markdown"),
        ("fields:\n  a: string\n---\nid: t.y\n", 6, "one YAML document"),
        ("fields:\n  a: !!python/name:os.system x\n", 5, "tags"),
        ("", 1, "missing key 'fields'"),
    ],
)
def test_a_fault_has_its_file_and_line(esker, tail, line, said):
    (found,) = findings(esker, HEAD + tail)
    assert found.startswith(f"{line}: ")
    assert said in found


def test_a_broken_file_stops_only_its_own_pipeline(esker):
    esker.dataset({"k": "string"}, "k\na\n")
    esker.write("pipelines/other.yaml", "id: t.other\nfields: [\n")
    assert esker.build() == [("a",)]
    assert "other.yaml:3" in esker.fails(id="t.other")
    result = esker("test", code=1)
    assert result.lines == ["  t.x@1.0.0", "  no fixtures"]
    assert "other.yaml" in result.err
    esker("preview", "t.other", code=3)


def test_ids_are_unique_ignoring_case(esker):
    esker.dataset({"k": "string"}, "k\na\n")
    esker.write("pipelines/twin.yaml", "id: T.X\ntasks: {t: {shell: [x]}}\n")
    assert "also used by pipelines/twin.yaml:1" in esker.fails()


def test_project_defaults_and_owners(esker):
    settings = (
        "owners: {acme: {name: Acme}}\ndefaults:\n  schema_version: 3.0.0\n  maintainer: acme\n  cadence: daily\n"
    )
    esker.write("esker.yaml", settings)
    esker.write("pipelines/x.yaml", "id: t.x\nsource: {url: in.csv}\nfields: {k: string}\ncadence: weekly\n")
    assert esker("list").lines == ["  t.x  3.0.0  weekly  never run"]
    esker.write("esker.yaml", settings.replace("maintainer: acme", "maintainer: acne"))
    assert esker("validate", code=1).lines == [
        "  esker.yaml:4: maintainer: 'acne' is not listed under owners in esker.yaml; did you mean 'acme'?"
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("hubb: x", "did you mean 'hub'"),
        ("esker: 2", "upgrade"),
        ("vars: {a: '{{ env.A }}'}", "secrets"),
        ("timezone: Mars", "time zone"),
    ],
)
def test_a_faulty_project_file(esker, text, said):
    esker.write("esker.yaml", f"# settings\n{text}\n")
    (found,) = esker("validate", code=1).lines
    assert found.startswith("  esker.yaml:2: ")
    assert said in found
    esker("list", code=1)
    esker("doctor", code=3)


def test_a_flag_beats_the_environment_which_beats_yaml(esker):
    esker.write("esker.yaml", "output: 'out/{{ vars.stage }}'\nvars: {stage: dev}\nhub: '{{ env.NEVER_SET }}'\n")
    esker.dataset({"k": "string"}, "k\na\n")
    assert esker("run", "t.x", "--var", "stage=prod").out.endswith("out/prod/t.x.parquet\n")
    esker.env["ESKER_OUTPUT_DIR"] = "env"
    assert esker("run", "t.x").out.endswith(" env/t.x.parquet\n")
    assert esker("run", "t.x", "-o", "flag").out.endswith(" flag/t.x.parquet\n")


def test_templates_are_sandboxed_and_strict(esker):
    for url, said in (("{{ vars.nope }}.csv", "vars.nope is not defined"), ("{{ ''.__class__.__mro__ }}", "unsafe")):
        esker.dataset({"k": "string"}, file=url)
        assert said in esker.fails()


BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
CHAIN = "x-0: &a0 []\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 200))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key", "above", "below"),
    [
        ("yaml_nodes", BOMB, "".join(BOMB.splitlines(keepends=True)[:17])),
        ("yaml_depth", "x-a: " + "[" * 500_000, "x-a: " + "[" * 99 + "]" * 99 + "\n"),
        ("yaml_depth", CHAIN, "".join(CHAIN.splitlines(keepends=True)[:90])),
        ("yaml_bytes", "#" * 2**24, "#" * 2**23 + "\n"),
    ],
    ids=["nodes", "depth", "depth by alias", "bytes"],
)
def test_limits_of_yaml(esker, key, above, below):
    pipeline = HEAD + "fields: {k: string}\n"
    esker.write("pipelines/x.yaml", pipeline + above)
    capped = ("-c", "ulimit -t 30; ulimit -d 2000000; exec esker validate")
    assert f"limits: {{{key}:" in esker.spawn(*capped, program="sh", code=1).out
    esker.write("pipelines/x.yaml", pipeline + below)
    esker("validate")


def test_the_shipped_schemas_accept_our_files_and_refuse_a_typo():
    schemas = {name: json.loads((ROOT / "schemas" / name).read_text()) for name in ("project.json", "pipeline.json")}
    for schema in schemas.values():
        jsonschema.Draft202012Validator.check_schema(schema)

    def valid(name, data):
        return jsonschema.Draft202012Validator(schemas[name]).is_valid(data)

    assert valid("project.json", yaml.safe_load((ROOT / "esker.yaml").read_text()))
    pipelines = [yaml.safe_load(path.read_text()) for path in ROOT.glob("pipelines/*/pipeline.yaml")]
    assert len(pipelines) == 10
    for pipeline in pipelines:
        assert valid("pipeline.json", pipeline | {"x-note": 1})
        assert not valid("pipeline.json", pipeline | {"titel": "x"})
        assert not valid("pipeline.json", pipeline | {"fields": {"a": "strng"}})


def test_faults_of_every_kind_in_one_file_are_reported_together(esker):
    tail = "cadence: sometimes\nneeds: [nobody]\nkey: [c]\n"
    tail += "fields:\n  a: strng\n  b: {type: decimal, scal: 2}\nwhere: a >\n"
    found = findings(esker, HEAD.replace("1.0.0", "1.0") + tail)
    assert [line.split(":")[0] for line in found] == ["2", "4", "5", "6", "8", "9", "10"]
