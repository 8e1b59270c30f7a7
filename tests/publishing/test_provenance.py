"""What a manifest says of the run and the commit behind it."""

import subprocess

from harness.releases import FIELDS


def test_git_dirty_and_run_date_never_make_a_release_by_themselves(esker):
    def commit():
        for arguments in (
            ["init"],
            ["add", "-A"],
            ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m."],
        ):
            subprocess.run(["git", *arguments], cwd=esker.root, env=esker.env, check=True, capture_output=True)

    def pushed(*args):
        esker.push(*args)
        manifest = esker.json("manifest", "acme/t.x")["manifest"]
        return manifest["release"], manifest["git_dirty"], manifest["run_date"]

    esker.dataset(FIELDS, file="../../data.csv")
    esker.write("data.csv", "k,n\na,1\n")
    esker.write("templates/manifest.json", '{"extra": {"dirty": {{ git_dirty | tojson }}}}')
    commit()
    esker.write("notes.txt", "no part of the pipeline")
    assert pushed("--run-date", "2025-01-01") == (1, False, "2025-01-01")
    esker.write("data.csv", "k,n\na,2\n")
    assert pushed("--run-date", "2025-01-02") == (2, True, "2025-01-02")
    commit()
    assert pushed("--run-date", "2025-01-03") == (2, True, "2025-01-02")
