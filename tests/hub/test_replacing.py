"""One release taking the place of another: after a yank, and in a folder."""

import pytest


def yanked(esker, *flags):
    esker.dataset({"a": "integer"}, "a,c\n1,y\n")
    esker.push()
    esker("yank", "acme/t.x@1.0.0+r1", "--reason", "wrong", *flags)


@pytest.mark.parametrize("flags", [(), ("--purge",)])
def test_a_yank_leaves_the_gate_shut(esker, flags):
    yanked(esker, *flags)
    esker.dataset({"c": "string"}, version="1.0.1")
    reason = "requires --force-major" if flags else "required bump: major"
    assert reason in esker("check", "t.x", code=0 if flags else 1).text
    assert reason in esker.push(code=1).text
    esker.dataset({"a": "integer"}, "a\n2\n", version="1.0.1")
    esker.push()


def test_pull_warns_of_replacing_another_dataset(esker):
    for id in ("t.a", "t.b"):
        esker.dataset({"a": "integer"}, "a\n1\n", id=id)
        esker.push(id=id)
    for _ in range(2):
        assert "warning" not in esker("pull", "acme/t.a", "-o", "here").err
    assert "held the files of acme/t.a@1.0.0+r1" in esker("pull", "acme/t.b", "-o", "here").err
