import numpy as np
import pandas as pd
import pytest

from reed_jax.curate.judging.user_columns import Column, columns_for
from reed_jax.data.sources import read_source
from reed_jax.options.data import ReadOptions


def read(cells):
    cells = pd.Series(cells * 3)
    column = Column.of("c", cells)
    numbers, marked = column.read(cells)
    size = len(cells) // 3
    rows = [{column.categories[i] for i in np.flatnonzero(row)} for row in marked.toarray()[:size]]
    return {name: values[:size] for name, values in numbers.items()}, rows


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["0.5", " 12 ", "", "1e-3"], [0.5, 12, np.nan, 0.001]),
        (["0,5", "12", "NA", "1,234"], [0.5, 12, np.nan, 1.234]),
        (["999", "1,234", "#N/A", "2,000,000.5"], [999, 1234, np.nan, 2000000.5]),
        (["50%", "0.25", "high", "7,5 %"], [0.5, 0.25, np.nan, 0.075]),
        (["1\u00a0200", "1.200,5", "15'000.25", "\uff11\uff12"], [1200, 1200.5, 15000.25, 12]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    np.testing.assert_allclose(read(cells)[0]["column:c"], values)


def test_a_later_cell_is_read_as_its_column_was():
    column = Column.of("c", pd.Series(["0,5", None, "2,25"]))
    assert column.read(pd.Series(["1,234"]))[0]["column:c"] == [1.234]


def test_a_score_is_found_again_in_our_own_output():
    rows = pd.DataFrame({"head": ["a"], "relation": "r", "tail": "b", "score": "ours"})
    table = read_source(rows.assign(input_score="theirs"), ReadOptions())
    assert columns_for(table, ["score"]).to_dict("list") == {"score": ["theirs"]}
    assert columns_for(table, ["score", "input_score"]).iloc[0].tolist() == ["ours", "theirs"]


def test_text_among_numbers_is_pointed_out(caplog):
    rows = pd.DataFrame({"head": list("abc"), "relation": "r", "tail": "z", "c": ["1", "~2", "3"]})
    columns_for(read_source(rows, ReadOptions()), ["c"])
    assert "'~2' is read as text" in caplog.text


def test_lists_in_any_notation_are_their_items():
    numbers, rows = read(["{'a b', 'c'}", "C|A b", '["c"]', "c; d", ""])
    assert rows == [{"a b", "c"}, {"a b", "c"}, {"c"}, {"c", "d"}, set()]
    assert list(numbers) == ["length:c"]
    assert numbers["length:c"].tolist() == [2, 2, 1, 2, 0]


def test_a_few_numbers_are_codes_too():
    rows = read(["1", "1.0", "7"])[1]
    assert rows[0] == rows[1] != rows[2]
