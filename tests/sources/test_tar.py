import gzip
import io
import tarfile

import pytest

FILES = {"./d/b.csv": b"n\n2\n", "./d/a.csv": b"n\n1\n", "./d/._a.csv": b"\0", "README": b"x"}


def tarred(files, compression=""):
    """A file is its bytes, or a link's type and target."""
    with tarfile.open(fileobj=(content := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                (entry.type, entry.linkname), data = data, b""
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


@pytest.mark.parametrize(("name", "kind"), [("tar", ""), ("tgz", "gz"), ("tar.bz2", "bz2"), ("tar.xz", "xz")])
def test_members_are_read_in_name_order(read, name, kind):
    assert read("n", tarred(FILES, kind), f"in.{name}", member="d/*.csv").rows == [("1",), ("2",)]
    assert read("n", None, f"in.{name}", member="./d/b.csv").rows == [("2",)]
    assert "'README', 'd/a.csv', 'd/b.csv'" in read.error("n", None, f"in.{name}")


def test_a_compressed_tar_is_one_layer(read):
    assert read("n", tarred({"a.csv.gz": gzip.compress(b"n\n1\n")}, "gz"), "in.tar.gz").rows == [("1",)]


def test_links_lead_only_to_files_in_the_archive(read):
    outside = str(read.write("outside.csv", "n\n9\n"))
    links = {"last.csv": "a.csv", "out.csv": outside, "loop.csv": "loop.csv"}
    files = {"a.csv": b"n\n1\n", "b.csv": (tarfile.LNKTYPE, "a.csv")}
    read.write("in.tar", tarred(files | {name: (tarfile.SYMTYPE, target) for name, target in links.items()}))
    assert read("n", url="in.tar", member="*.csv").rows == [("1",), ("1",)]
    assert read("n", url="in.tar", member="last.csv").rows == [("1",)]
    for name in ("out.csv", "loop.csv"):
        assert "is no file in it" in read.error("n", url="in.tar", member=name)


@pytest.mark.parametrize("size", [514, 1024, 1100])
def test_a_tar_that_is_cut_short_is_refused(read, size):
    assert "cut short" in read.error("n", tarred(FILES)[:size], "in.tar", member="*.csv")


@pytest.mark.parametrize("limits", [{"archive_members": 3}, {"compression_bytes": 1, "compression_ratio": 2}])
def test_the_limits_of_a_zip_hold(read, limits):
    read.limits(**limits)
    assert list(limits)[-1] in read.error("n", tarred(FILES, "gz"), "in.tgz", member="*.csv")
