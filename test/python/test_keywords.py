"""The methods' signatures list the options of the SQL functions that they call."""

import inspect
import pydoc

from lance_group import Group, Groups, open_group

# A group and its version, or how many groups are read, are given when they are opened.
OPENING = {"version", "tag", "as_of", "storage_options", "missing", "name_by"}
# For each method, the options of its function that it has no use for, or takes by another name.
LEFT_OUT = {
    "align": {"relationships"},
    "clocks": {"left", "right"},
    "report": {"left", "right"},
}


def test_each_option_of_a_function_is_a_parameter_of_its_method(con):
    functions = con.execute(
        "SELECT function_name[13:], flatten(list(parameters)) FROM duckdb_functions() "
        "WHERE function_name ^@ 'lance_group_' AND function_type = 'table' GROUP BY ALL"
    ).fetchall()
    missing, checked = {}, 0
    for name, options in functions:
        method = getattr(Group, "import_files" if name == "import" else name, None)
        if not hasattr(method, "__signature__"):
            continue
        named = {it for it in options if not it.removeprefix("col").isdigit()}
        checked += 1
        parameters = inspect.signature(method).parameters.keys()
        if lacking := named - parameters - OPENING - LEFT_OUT.get(name, set()):
            missing[name] = lacking
    assert checked > 10
    assert missing == {}, "add these to python/lance_group/_options.py"


def test_help_shows_options_with_their_types():
    shown = pydoc.render_doc(Group.asof_join)
    assert "direction: " in shown
    assert "'backward', 'forward', 'nearest'" in shown
    assert "**" not in shown
    assert "missing" in inspect.signature(Groups.view).parameters
    assert inspect.signature(open_group).parameters["threads"].annotation == int | None
