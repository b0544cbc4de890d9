"""Processes change one group at random and get killed, while the owner of a member works on it too.

Each commit's message says what it was meant to do. Afterwards every version of the group is
compared with a replay of those messages, and the messages with what the callers were told.
"""

import json
import random
import re
import time
from collections import Counter
from datetime import timedelta
from itertools import count

import lance
import pyarrow as pa
import pytest
from workers import SOAK

import lance_group

INSEPARABLE = "another tool has changed the dataset on top of it"


def change(chance, number, latest):
    """A change, and the code that makes it. Our rows are positive, and the owner's negative."""
    kinds = {
        "append": 8,
        "both": 8,
        "merge": 3,
        "delete": 3,
        "repin": 3,
        "optimize": 1,
        "materialize": 2,
        "restore": 1,
    }
    kind = chance.choices(list(kinds), list(kinds.values()))[0]
    row = f"{{'x': [{number}]}}"
    version = max(2, latest - chance.randrange(3))
    steps = {
        "append": f"write_member('a', {row}, mode='append')",
        "both": f"write_member('a', {row}, mode='append').write_member('b', {row}, mode='append')",
        "merge": f"write_member('b', {{'x': [0, {number}]}}, mode='merge', key=['x'])",
        "delete": f"delete('*', 'x > 0 AND x % 5 = {number % 5}')",
        "optimize": "optimize(order_by=['x'])",
        "repin": "repin()",
        "restore": f"restore({version})",
    }
    meant = {"number": number, "kind": kind, "version": version}
    message = f"message={json.dumps(meant)!r}"
    if kind == "materialize":
        return meant, f"group.materialize('ours', {message})"
    return meant, f"group.edit({message}).{steps[kind]}.commit()"


def replay(meant, states):
    """Our rows in both members after the change, given those of all earlier versions."""
    a, b = states[meant["version"] if meant["kind"] == "restore" else max(states)]
    row = {meant["number"]}
    gone = {x for x in a | b if x > 0 and x % 5 == meant["number"] % 5}
    return {
        "append": (a | row, b),
        "both": (a | row, b | row),
        "merge": (a, b | row),
        "delete": (a - gone, b - gone),
    }.get(meant["kind"], (a, b))


def act_as_owner(chance, path, number, acknowledged):
    dataset = lance.dataset(path)
    try:
        match chance.choices(["append", "compact", "index", "clean"], [4, 2, 1, 2])[0]:
            case "append":
                lance.write_dataset(pa.table({"x": [-number]}), dataset, mode="append")
                acknowledged.add(-number)
            case "compact":
                dataset.optimize.compact_files()
            case "index":
                dataset.create_scalar_index("x", "BTREE")
            case "clean":
                age = timedelta(seconds=3)
                dataset.cleanup_old_versions(age, error_if_tagged_old_versions=False)
    except (OSError, RuntimeError) as error:
        # A cleanup stops if a tag that it has listed is taken back before it reads it.
        assert re.search("conflict|incompatible|not found: .*/_refs/tags/", str(error).lower())


def rows(group, member):
    found = Counter(group.scan(member).to_table()["x"].to_pylist())
    assert max(found.values()) == 1
    return set(found)


@pytest.mark.parametrize("seed", range(24 if SOAK else 2))
def test_a_random_history_agrees_with_what_was_acknowledged(tmp_path, spawn, seed):
    chance, folder, numbers = random.Random(seed), tmp_path / "g", count(1)
    # Without turns, the writers race as they do on an object store.
    options = {"lance_group_patience": "0s"} if seed % 2 else {}
    with lance_group.create_group(folder).edit() as edit:
        edit.write_member("a", {"x": [0]}).write_member("b", {"x": [0]})
        edit.add_view("ours", "a", [], filter="x >= 0")
    told, owned, latest = {}, set(), 2

    def ask(worker):
        meant, python = change(chance, next(numbers), latest)
        worker.send(python=python, group=str(folder), options=options)
        return worker, meant

    running = [ask(spawn()) for _ in range(4 if SOAK else 2)]
    while running:
        time.sleep(chance.uniform(0, 0.01))
        worker, meant = running.pop(0)
        if worker.is_done():
            answer = worker.answer()
            told[meant["number"]] = answer | {"kind": meant["kind"]}
            assert INSEPARABLE in answer.get("error", INSEPARABLE), answer
            latest = max(latest, answer.get("version", 0))
            if len(told) < (150 if SOAK else 20):
                running.append(ask(worker))
                if chance.random() < 0.1:
                    time.sleep(chance.uniform(0, 0.03))
                    running.pop()[0].kill()
                    running.append(ask(spawn()))
            if chance.random() < 0.3:
                act_as_owner(chance, folder / "a.lance", next(numbers), owned)
            if chance.random() < 0.05:
                lance_group.open_group(folder).vacuum(older_than="0s")
        else:
            running.append((worker, meant))

    group = lance_group.open_group(folder)
    states, landed = {2: ({0}, {0})}, {}
    for version, message in enumerate(group.history()["message"].to_pylist()[2:], 3):
        meant = json.loads(message)
        assert landed.setdefault(meant["number"], version) == version
        states[version] = a, b = replay(meant, states)
        at = lance_group.open_group(folder, version=version)
        assert (rows(at, "a") - owned, rows(at, "b")) == (a, b), (version, meant)
        assert sorted(at.view("ours").to_table()["x"].to_pylist()) == sorted(a), (version, meant)
    for number, answer in told.items():
        if "error" in answer:
            assert number not in landed
        elif number in landed or answer["kind"] in ("append", "both", "merge"):
            assert landed[number] == answer["version"]
    assert all(group.verify(deep=True)["ok"].to_pylist())

    try:
        group.repin()
    except lance_group.InvalidError as error:
        assert INSEPARABLE in str(error)
    else:
        a, b = states[max(states)]
        assert (rows(group, "a"), rows(group, "b")) == (a | owned, b)
