import tracemalloc

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from subtile.base.errors import SubtileError
from subtile.importer import convert
from subtile.importer.document import read_yaml, without_unread_keys
from tests.importer.logic_files import logic, solution

READ = ("DepthU", "MIWaveGroup")
UNREAD = r"(?!DepthU:|MIWaveGroup:)\w+"
KEYS = st.sampled_from([*READ, "Depth", "DepthUA", "ProblemType", "Name", "_A"])
SHARED = st.sampled_from([[1, 2], {"DepthU": 1, "Name": 2}])  # dumped with an anchor, if drawn twice
VALUES = st.recursive(
    st.integers(0, 9) | st.sampled_from(["", "a b " * 12, "x\nDepthU: 7\n", "a&b", "- c"]) | SHARED,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(KEYS, values, max_size=3),
    max_leaves=4,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    solutions=st.lists(st.dictionaries(KEYS, VALUES, min_size=1), min_size=1, max_size=3),
    other=SHARED,
    is_mapping=st.booleans(),
    style=st.fixed_dictionaries(
        {
            "default_flow_style": st.sampled_from([None, False]),
            "indent": st.sampled_from([2, 2, 4]),
            "width": st.sampled_from([20, 80]),
            "line_break": st.sampled_from(["\n", "\r\n"]),
        }
    ),
)
def test_cutting_unread_keys_changes_nothing_that_is_read(solutions, other, is_mapping, style):
    def what_is_read(data):
        root = read_yaml(data)
        _, found, after = root.values() if is_mapping else root
        return [{key: keys[key] for key in READ if key in keys} for keys in found], after

    root = {"A": 1, "Solutions": solutions, "Z": other}
    data = yaml.safe_dump(root if is_mapping else list(root.values()), **style).encode()
    assert what_is_read(without_unread_keys(data, UNREAD)) == what_is_read(data)


@pytest.mark.parametrize("form", ["list", "mapping"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_unread_keys_are_cut_and_lines_keep_their_numbers(form, line_end):
    data = logic([solution(LdsPadA=4, Nested={"A": [1]})], form=form).replace("\n", line_end).encode()
    cut = without_unread_keys(data, UNREAD)
    assert [word in cut for word in (b"LdsPadA", b"Nested", b"MIWaveGroup")] == [False, False, True]
    assert cut.count(b"\n") == data.count(b"\n")


def test_a_solution_in_braces_is_left_whole():
    data = b"- 1\n- - A: 1\n  - {A: 1,\n    B: 2, DepthU: 3,\n    C: 4}\n"
    assert without_unread_keys(data, UNREAD) == data


def test_a_small_file_whose_aliases_stand_for_a_huge_table_is_refused_in_little_memory():
    row = f"r: &r [[{'8,' * 5000}8], [0, 1]]\n"
    data = (
        row + logic(form="mapping").replace("ExactLogic: null", f"ExactLogic: [{'*r,' * 30000}*r]")
    ).encode()
    tracemalloc.start()
    try:
        with pytest.raises(SubtileError, match="at most 5,000,000 keys and values, with its aliases"):
            convert(data, "x")
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_a_no_break_space_does_not_hide_a_key():
    with pytest.raises(SubtileError, match="no-break space"):
        convert(logic().replace(" TransposeA", "\N{NO-BREAK SPACE}TransposeA").encode(), "x")
