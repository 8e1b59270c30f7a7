"""`python -m fuzz TARGET SECONDS FOLDER` runs one target under atheris, for that much processor time.

The folder keeps the inputs that reached new code, for the next run, and any input that broke a property.
"""

import sys
import time
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["esker", "fuzz"]):
    from fuzz.targets import TARGETS

name, seconds, folder = sys.argv[1:]
target, corpus = TARGETS[name], Path(folder, name)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(target.seeds):
    (corpus / f"seed-{number}").write_bytes(seed.encode())
deadline = time.process_time() + float(seconds)


def run_one(data):
    if time.process_time() > deadline:
        sys.exit(0)
    target.check(data.decode(errors="ignore"))


options = [f"-artifact_prefix={corpus}-", f"-max_len={target.longest}", "-timeout=20", "-verbosity=0"]
atheris.Setup([sys.argv[0], *options, "-print_final_stats=1", str(corpus)], run_one)
atheris.Fuzz()
