"""`python -m fuzz TARGET SECONDS FOLDER` runs one target under atheris, for that much processor time.

The folder keeps the inputs that reached new code, for the next run, and any input that broke a property.
"""

import os
import sys
import time
from itertools import count
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["esker", "fuzz"]):
    from fuzz.targets import TARGETS

name, seconds, folder = sys.argv[1:]
target, corpus = TARGETS[name], Path(folder, name)
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(target.seeds):
    (corpus / f"seed-{number}").write_bytes(seed.encode())
deadline, tried = time.process_time() + float(seconds), count()


def run_one(data):
    if time.process_time() > deadline:
        print(f"{name}: every property held for {next(tried):,} inputs", flush=True)  # noqa: T201
        # libFuzzer reports any orderly exit as a crash.
        os._exit(0)
    next(tried)
    target.check(data.decode(errors="ignore"))


options = [f"-artifact_prefix={corpus}-", f"-max_len={target.longest}", "-timeout=20", "-verbosity=0"]
atheris.Setup([sys.argv[0], *options, str(corpus)], run_one)
atheris.Fuzz()
