"""A seeded month of the cafe example. Every command runs on a machine that has only the project's files and the hub."""

import json
import random
import shutil
from datetime import date, timedelta

import duckdb
import pyarrow.parquet as pq
import pytest
from harness import ROOT, Workspace, declared

SALES, MENU, MODEL, MART = "cafe.sales", "cafe.menu", "cafe.paid_sales", "cafe.revenue"
FIRST_DAY = date(2025, 3, 3)
EVENTS = ("new prices", "new staging", "bad sales", "bad menu", "yank sales", "yank menu")


class Cafe:
    def __init__(self, root, seed):
        self.esker = Workspace(root, "owner: acme\nheartbeat: true\n")
        for id in (SALES, MENU, MODEL, MART):
            shutil.copytree(ROOT / "pipelines" / id, root / "pipelines" / id)
        self.chance = random.Random(seed)
        self.sales, self.menu = root / f"pipelines/{SALES}/sales.csv", root / f"pipelines/{MENU}/menu.csv"
        self.staging = root / f"pipelines/{MODEL}/paid_sales.sql"
        self.count, self.cents = 100, 240

    def on_an_empty_machine(self, *args, code=0):
        for name in (".esker", "output", "home"):
            shutil.rmtree(self.esker.root / name, ignore_errors=True)
        return self.esker.json(*args, code=code)

    def tick(self, moment, code=0):
        document = self.on_an_empty_machine("tick", "--push", "--now", moment, code=code)
        return {run["pipeline"]: run["status"] for run in document["runs"]}

    def sell(self, day):
        for item, status in (("Tea", "paid"), (self.chance.choice(["bun", "soup"]), "staff")):
            self.count += 1
            append(self.sales, f"{self.count},{day},{item},{self.chance.randint(1, 5)},{status}\n")

    def raise_the_price_of_tea(self):
        before, self.cents = self.cents, self.cents + 10
        self.menu.write_text(
            self.menu.read_text().replace(f"tea,drink,{before / 100:.2f}", f"tea,drink,{self.cents / 100:.2f}")
        )

    def edit_staging(self):
        sql, rules = self.staging.read_text(), ["status = 'paid'", "status <> 'refunded'"]
        self.staging.write_text(sql.replace(*(rules if rules[0] in sql else reversed(rules))))

    def entries(self, id):
        return [json.loads(path.read_text()) for path in sorted(self.esker.root.glob(f"hub/acme/{id}/_log/0*.json"))]

    def live(self, id):
        entries = self.entries(id)
        return [
            e["number"]
            for e in entries
            if e["kind"] == "release" and str(e["number"]) not in entries[-1]["summary"]["yanked"]
        ]

    def file(self, id, release, name):
        return self.esker.root / f"hub/acme/{id}/_releases" / self.entries(id)[release - 1]["upload_id"] / name

    def inputs_of(self, release):
        """The releases that a mart's lineage names, directly or behind the model."""
        batches = json.loads(self.file(MART, release, "lineage.json").read_text())["batches"]
        named = [batch["upstream"] for batch in batches if batch["upstream"]]
        return {each["id"]: each["release"] for upstream in named for each in upstream.get("built_from", [upstream])}

    def check_newest_mart(self):
        release = self.live(MART)[-1]
        inputs = self.inputs_of(release)
        assert inputs == {id: self.live(id)[-1] for id in (SALES, MENU)}
        with duckdb.connect() as sql:
            for view, id in (("sales", SALES), ("menu", MENU)):
                sql.read_parquet(str(self.file(id, inputs[id], "data.parquet"))).create_view(view)
            sql.sql(self.staging.read_text()).create_view("paid_sales")
            expected = sql.sql((self.esker.root / f"pipelines/{MART}/revenue.sql").read_text()).fetchall()
        assert declared(pq.read_table(self.file(MART, release, "data.parquet"))) == sorted(expected)

    def yank_newest(self, id):
        """Afterwards exactly the marts that were built from it are gone."""
        release = self.live(id)[-1]
        untouched = [mart for mart in self.live(MART) if self.inputs_of(mart)[id] != release]
        assert untouched != self.live(MART)
        self.on_an_empty_machine("yank", f"acme/{id}@1.0.0+r{release}", "--reason", "wrong", "--with-downstream")
        assert self.live(MART) == untouched


def append(path, text):
    path.write_text(path.read_text() + text)


@pytest.mark.slow
def test_every_published_mart_is_its_sql_on_the_inputs_that_it_names(tmp_path):
    cafe = Cafe(tmp_path, seed=3)
    # The schedule misses Wednesdays and weekends.
    ticked = [number for number in range(30) if number % 7 in (0, 1, 3, 4)]
    # The first week and a day are quiet, so that each dataset has a release to fall back on.
    events = dict(zip(cafe.chance.sample(ticked[5:], 2 * len(EVENTS)), EVENTS * 2, strict=True))
    for number in range(30):
        day, event = FIRST_DAY + timedelta(days=number), events.get(number)
        cafe.sell(day)
        if number not in ticked:
            continue
        if event == "new prices" or day.weekday() == 0:
            cafe.raise_the_price_of_tea()
        if event == "new staging":
            cafe.edit_staging()
        if event == "yank sales" or (event == "yank menu" and len(cafe.live(MENU)) > 1):
            cafe.yank_newest(SALES if event == "yank sales" else MENU)

        due = [SALES, MART, *([MENU] if day.weekday() == 0 else [])]
        broken = {"bad sales": SALES, "bad menu": MENU}.get(event)
        if number == 21:
            broken = MENU  # a Monday, when it is read
        if broken:
            file, marts = cafe.sales if broken == SALES else cafe.menu, cafe.live(MART)
            good = file.read_text()
            append(file, "not,a\n")
        if broken in due:
            expected = dict.fromkeys(due, "SUCCESS") | {broken: "FAILED", MART: "SKIPPED"}
            assert cafe.tick(f"{day}T00:05", code=5 if "SUCCESS" in expected.values() else 1) == expected, day
            assert cafe.live(MART) == marts
            file.write_text(good)
            due = [broken, MART]
        assert cafe.tick(f"{day}T01:05") == dict.fromkeys(due, "SUCCESS"), day
        cafe.check_newest_mart()
        if broken or number < 2:
            assert cafe.tick(f"{day}T23:05") == {}, day
        if broken:
            file.write_text(good)

    assert not (tmp_path / f"hub/acme/{MODEL}").exists()
    assert not cafe.on_an_empty_machine("hub.verify")["problems"]
