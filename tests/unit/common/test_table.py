"""Rows of text in columns."""

import pytest
from rich.cells import cell_len

from raydbg.common.table import Table, fit

LONG = "a" * 40 + "z" * 40


@pytest.mark.parametrize(
    ("text", "width", "keep_end", "fitted"),
    [
        ("ab", 4, False, "ab  "),
        ("abcd", 4, False, "abcd"),
        ("abcde", 4, False, "abc~"),
        ("ab", 4, True, "ab  "),
        ("abcde", 4, True, "~cde"),
        ("訓練", 5, False, "訓練 "),
        ("訓練中", 5, False, "訓練~"),
        ("訓練中", 4, False, "訓 ~"),
        ("訓練中", 4, True, "~ 中"),
        ("cafe\u0301 noir", 5, False, "cafe\u0301~"),
    ],
)
def test_a_text_is_padded_or_cut(text, width, keep_end, fitted):
    assert fit(text, width, cell_len, keep_end=keep_end) == fitted


@pytest.mark.parametrize(
    ("rows", "measure", "lines"),
    [
        ([], len, ["ID  NAME"]),
        ([["1234", "a"], ["5", ""]], len, ["ID    NAME", "1234  a", "5"]),
        ([["訓練", "a"]], cell_len, ["ID    NAME", "訓練  a"]),
    ],
)
def test_a_column_is_as_wide_as_its_widest_cell(rows, measure, lines):
    assert Table(["ID", "NAME"], rows, measure).lines() == lines


@pytest.mark.parametrize(
    ("row", "width", "line"),
    [
        pytest.param(["1", "", "n1"], 80, "1   n1", id="an empty column goes"),
        pytest.param(["1", "step", LONG], 70, f"1   step  {LONG[:59]}~", id="the widest column shrinks"),
        pytest.param(["1", LONG, "n1"], 70, f"1   ~{LONG[-59:]}  n1", id="a name keeps its end"),
        pytest.param([LONG, "train_step", ""], 70, f"{LONG[:63]}~  ~tep", id="other columns shrink last"),
        pytest.param(["1", "", LONG], 10, f"1   {LONG[:55]}~", id="no table is narrower than 60"),
        pytest.param(["1", "", "a" * 300], 999, f"1   {'a' * 199}~", id="no column is wider than 200"),
    ],
)
def test_a_table_shrinks_to_the_terminal(row, width, line):
    table = Table(["ID", "TASK", "NODE"], [row])
    table.shrink_to(width, may_shrink=(1, 2), keep_end=(1,))
    assert table.line(row) == line
