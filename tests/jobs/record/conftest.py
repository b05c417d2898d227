import csv
import sys

import pytest

SOURCES = """
import os, signal
from pathlib import Path

HERE = Path(__file__).parent

def note(*call):
    with open(HERE / "calls.txt", "a", encoding="utf-8") as calls:
        print(ascii(call), file=calls)
    if len((HERE / "calls.txt").read_text().splitlines()) == int(os.environ.get("DIE_AT", 0)):
        os.kill(os.getpid(), signal.SIGKILL)

async def length(predicate, instance):
    note("length", predicate, instance)
    return len(instance) if predicate == "long" else None

async def vowels(instance):
    note("vowels", instance)
    return {"long": {"a": instance.count("a"), "e": -instance.count("e")}}
"""
LENGTH = '[resources.length]\nkind = "function"\ntarget = "my_sources:length"\nseconds = 0.01\nprice = 2\n'
VOWELS = LENGTH.replace("length", "vowels").replace("2", '3\nscope = "instance"')


class Project:
    """The current folder, with two sources that log their calls, and ten instances labelled for two predicates."""

    def __init__(self, folder):
        self.folder, self.names = folder, [f"{'ae' * size}" for size in range(1, 11)]
        self.write("my_sources.py", SOURCES)
        self.write("calls.txt", "")
        self.use("length", "vowels")
        self.label(self.names)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")

    def use(self, *resources):
        self.write("askworld.toml", "".join({"length": LENGTH, "vowels": VOWELS}[name] for name in resources))

    def label(self, names):
        rows = [(name, "long" if row % 2 else "short", len(name) > 10) for row, name in enumerate(names)]
        with (self.folder / "labels.csv").open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows([("instance", "predicate", "label"), *rows])

    def calls(self):
        return (self.folder / "calls.txt").read_text().splitlines()

    def files(self):
        return {path.name: path.read_bytes() for path in (self.folder / "recording").glob("*.csv*")}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Project(tmp_path)
