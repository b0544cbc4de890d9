"""Drives writers through every order of the storage steps that they can see of each other.

Each writer is a process that stops before it looks for a dataset's latest version, commits a
version or makes a tag. The writers do not take turns here, so the protocol alone has to keep them
right. `make soak` tries every order of each scenario, and `make test` a seeded sample.
"""

import random
import shutil
from collections import Counter
from dataclasses import dataclass, field

import lance
import pyarrow as pa
import pytest
from groups import clean_up
from workers import SOAK, Worker, needs_preload

import lance_group

pytestmark = needs_preload

OPTIONS = {"lance_group_patience": "0s", "lance_group_fsync": "false"}
INSEPARABLE = "another tool has changed the dataset on top of it"


@dataclass(frozen=True)
class Step:
    # The dataset, or its tags.
    objects: frozenset[str]
    writes: bool

    def commutes_with(self, other):
        return not (self.writes or other.writes) or self.objects.isdisjoint(other.objects)


@dataclass
class Writer:
    """Runs `python` in a process. `adds` are the rows that it appends, by member."""

    python: str
    adds: dict[str, int] = field(default_factory=dict)
    # The step at which it is cut off from the disk.
    dies_at: int | None = None

    def start(self, folder, worker):
        self.worker, self.steps = worker, 0
        worker.send(python=self.python, group=str(folder), gate=str(folder), options=OPTIONS)
        self.wait()

    def wait(self):
        self.answer, self.next = self.worker.answer(), None
        if "gate" in self.answer:
            dataset, part = self.answer["path"].split("/")[:2]
            self.next = Step(frozenset([f"{dataset}/{part}"]), self.answer["gate"] == "write")

    def advance(self):
        self.worker.release("k" if self.steps == self.dies_at else "g")
        self.steps += 1
        self.wait()


@dataclass
class Owner:
    """Works on `a.lance` with pylance. Each action is one step."""

    actions: list[str]
    ROW = 9
    STEP = Step(frozenset(["a.lance/_versions", "a.lance/_refs"]), writes=True)

    def start(self, folder, _worker):
        self.path, self.steps, self.next = folder / "a.lance", 0, self.STEP

    def advance(self):
        match self.actions[self.steps]:
            case "append":
                lance.write_dataset(pa.table({"x": [self.ROW]}), self.path, mode="append")
            case "compact":
                lance.dataset(self.path).optimize.compact_files()
            case "index":
                lance.dataset(self.path).create_scalar_index("x", "BTREE")
            case "clean":
                clean_up(self.path)
        self.steps += 1
        self.next = self.STEP if self.steps < len(self.actions) else None


def append(dies_at=None, **rows):
    writes = [f".write_member('{name}', {{'x': [{x}]}}, mode='append')" for name, x in rows.items()]
    return Writer(f"group.edit(){''.join(writes)}.commit()", rows, dies_at)


def repin():
    return Writer("group.repin()")


def finish(actors):
    for actor in actors:
        while actor.next:
            actor.advance()


def ready(actors):
    """The actors that may take the next step.

    Writers without turns can make each other start over for ever. So once one has taken the steps
    of a whole attempt, and a few more if there are only two, they finish one after the other.
    """

    def is_within_reach(actor):
        attempt = 6 + 5 * max(1, len(getattr(actor, "adds", ())))
        return actor.steps < attempt + (3 if len(actors) == 2 else 0)

    waiting = [at for at, actor in enumerate(actors) if actor.next]
    return waiting if all(is_within_reach(actors[at]) for at in waiting) else []


def every_order(actors, start):
    """Yields after each run. Of orders that differ only in steps that commute, it runs one.

    This is a depth-first search with sleep sets: an actor sleeps while taking its step would only
    repeat an order that was tried.
    """
    # For each step of the last run, who took it and who is still to take it.
    trail = []
    while True:
        start(actors)
        asleep, depth = set(), 0
        while awake := [at for at in ready(actors) if at not in asleep]:
            if depth == len(trail):
                trail.append(([awake[0]], awake[1:]))
            *tried, chosen = trail[depth][0]
            step = actors[chosen].next
            asleep = {at for at in asleep.union(tried) if actors[at].next.commutes_with(step)}
            actors[chosen].advance()
            depth += 1
        finish(actors)
        yield
        while trail and not trail[-1][1]:
            trail.pop()
        if not trail:
            return
        trail[-1][0].append(trail[-1][1].pop())


def some_orders(actors, start, count):
    chance = random.Random(1)
    for _ in range(count):
        start(actors)
        while waiting := ready(actors):
            actor = actors[chance.choice(waiting)]
            for _ in range(chance.randint(1, 6)):
                if actor.next:
                    actor.advance()
        finish(actors)
        yield


def rows(group, member):
    return Counter(group.scan(member).to_table()["x"].to_pylist())


def judge(folder, actors):
    """Checks each version of the group against what the writers were told."""
    writers = [actor for actor in actors if isinstance(actor, Writer)]
    owned = [action for actor in actors if isinstance(actor, Owner) for action in actor.actions]
    for writer in writers:
        error = writer.answer.get("error")
        if error and writer.dies_at is None:
            # A cleanup of everything can take the files of a write that is about to be committed.
            assert "clean" in owned and "cleaned up" in error, error

    group = lance_group.open_group(folder, storage_options=OPTIONS)
    try:
        group.edit().repin().write_member("a", {"x": [7]}, mode="append").commit()
    except lance_group.InvalidError as error:
        # Only a compaction under a later change can tie a failed write's rows to the owner's.
        assert INSEPARABLE in str(error) and "compact" in owned[:-1]
    else:
        assert rows(group, "a")[Owner.ROW] == owned.count("append")
        latest = lance.dataset(folder / "a.lance")
        assert Counter(latest.to_table()["x"].to_pylist()) == rows(group, "a")
        assert len(latest.describe_indices()) == owned.count("index")

    for version in range(2, group.version + 1):
        at = lance_group.open_group(folder, version=version)
        for member in "ab":
            found = rows(at, member)
            assert found[0] == 1 and max(found.values()) == 1
            for writer in (it for it in writers if member in it.adds):
                is_committed = writer.answer.get("version", version + 1) <= version
                assert found[writer.adds[member]] == is_committed, (version, writer)


SCENARIOS = {
    "two appends": lambda: [append(a=1), append(a=2)],
    "appends to different members": lambda: [append(a=1), append(b=2)],
    "an edit of two members and a re-pin": lambda: [append(a=1, b=1), repin()],
    "two appends and a re-pin": lambda: [append(a=1), append(a=2), repin()],
    "two appends and the owner's": lambda: [append(a=1), append(a=2), Owner(["append"])],
    "housekeeping": lambda: [append(a=1), repin(), Owner(["compact", "clean"])],
    "the owner's index": lambda: [append(a=1), append(b=2), Owner(["index"])],
    **{
        f"a kill at step {step}": lambda step=step: [
            append(a=1, b=1, dies_at=step),
            repin(),
            Owner(["append", "compact"]),
        ]
        # Before each of its commits and tags, and after the last.
        for step in ([7, 8, 9, 10, 14, 15] if SOAK else [8, 14])
    },
}


@pytest.fixture(scope="module")
def workers(extension_path, environment):
    started = [Worker(extension_path, environment) for _ in range(3)]
    yield started
    for worker in started:
        worker.kill()


@pytest.fixture
def start(tmp_path, workers):
    """Starts some actors on a new copy of a small group, in the folder `g`."""
    template, folder = tmp_path / "template", tmp_path / "g"
    with lance_group.create_group(template).edit() as edit:
        edit.write_member("a", {"x": [0]}).write_member("b", {"x": [0]})

    def start(actors):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(template, folder)
        for actor, worker in zip(actors, workers, strict=False):
            actor.start(folder, worker)

    return start


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_no_order_loses_doubles_or_revives_a_row(tmp_path, start, scenario):
    actors, runs = SCENARIOS[scenario](), 0
    for _ in every_order(actors, start) if SOAK else some_orders(actors, start, 6):
        judge(tmp_path / "g", actors)
        runs += 1
    print(f"{scenario}: {runs} orders")
    assert runs > 1


def test_a_version_in_the_gap_of_a_cleanup_is_not_taken_for_the_owners(tmp_path, start):
    """The re-pin undoes the append with a restore, whose number the owner has used and freed."""
    actors = writer, repinner, owner = SCENARIOS["housekeeping"]()
    start(actors)
    while not writer.next.writes:
        writer.advance()
    writer.advance()
    while not repinner.next.writes:
        repinner.advance()
    finish([owner, repinner, writer])
    judge(tmp_path / "g", actors)


def test_two_first_copies_of_a_view_do_not_refuse_each_other(tmp_path, start):
    """One writer makes the whole copy between any two of the other's first steps."""
    template = tmp_path / "template"
    lance_group.open_group(template).add_view("v", base="a")
    # With this folder there, looking for a dataset and listing its files are two steps.
    (template / "v.lance/_versions").mkdir(parents=True)
    for steps in range(1, 5):
        actors = first, second = [Writer("group.materialize('v')") for _ in range(2)]
        start(actors)
        while first.steps < steps:
            first.advance()
        finish([second, first])
        assert [it.answer.get("error") for it in actors] == [None, None]
        assert lance_group.open_group(tmp_path / "g").views()["freshness"].to_pylist() == ["fresh"]
