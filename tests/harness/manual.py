"""Follows a page of the manual as a reader would: saves its files, runs its commands and compares what they print."""

import copy
import re
import shlex
from pathlib import Path

from harness import ROOT

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
# A block under a line that ends with `path`: is that file.
BLOCK = re.compile(r"(?:`(?P<path>[^`\s]+)`:\n\n)?^```(?P<language>\w*)\n(?P<text>.*?)^```", re.DOTALL | re.MULTILINE)
# What differs from one run to the next: durations, times, hashes, UUIDs and commits.
VARYING = re.compile(r"\d+\.\ds\b|[\d-]{10} \d\d:\d\d(:\d\d)?|sha256:\w+…?|\w{8}(-\w{4}){3}-\w{12}|\([0-9a-f]{7}\)")


class Follower:
    """`swap` has the texts to replace first, such as an example's address by that of a server on loopback.

    `background` is the fixture of that name, for a command that ends in `&`.
    """

    def __init__(self, esker, swap=None, background=None):
        self.esker, self.swap, self.background = copy.copy(esker), swap or {}, background

    def follow(self, page, **handlers):
        """Runs every block. One that is not a file, commands or Python needs a handler, named for its language."""
        handlers = {"console": self.console, "python": self.python, **handlers}
        for block in BLOCK.finditer(PAGES[page].read_text()):
            text = block["text"]
            for old, new in self.swap.items():
                text = text.replace(old, new)
            if block["path"]:
                self.esker.write(block["path"], text)
            else:
                assert block["language"] in handlers, f"nothing runs this example of {page}:\n{text}"
                handlers[block["language"]](text)

    def console(self, text):
        """Commands after `$`, each with some lines of its output. `…` stands for any text."""
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, *expected = step.splitlines()
            printed = self.run(command)
            for line in filter(None, map(steady, expected)):
                pattern = re.escape(line).replace("…", ".*")
                assert any(re.fullmatch(pattern, steady(one)) for one in printed), (command, line, printed)

    def run(self, command):
        code = int("# fails" in command)
        if command.endswith("&"):
            return [self.background(*shlex.split(command)[1:-1]).stderr.readline()]
        words = list(shlex.shlex(command, posix=True, punctuation_chars=True))
        if words[0] == "esker" and "$" not in command and not {"&&", "|", "<", ">", ">>"} & set(words):
            return self.esker(*shlex.split(command, comments=True)[1:], code=code).text.splitlines()
        script = f"{{ {command}\n}} 2>&1; status=$?; pwd; exit $status"
        *printed, folder = self.esker.spawn("-c", script, program="sh", code=code).lines
        self.esker.root = Path(folder)
        return printed

    def python(self, text):
        with self.esker.inside():
            exec(text, {})


def steady(line):
    return " ".join(VARYING.sub("#", line).split())
