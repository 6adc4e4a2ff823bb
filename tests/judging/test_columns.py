import numpy as np
import pandas as pd
import pytest

from reed_jax.judging.columns import Column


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
    ],
)
def test_numbers_as_people_write_them(cells, values):
    np.testing.assert_allclose(read(cells)[0]["column:c"], values)


def test_lists_in_any_notation_are_their_items():
    numbers, rows = read(["{'a b', 'c'}", "C|A b", '["c"]', "c; d", ""])
    assert rows == [{"a b", "c"}, {"a b", "c"}, {"c"}, {"c", "d"}, set()]
    assert list(numbers) == ["length:c"]
    assert numbers["length:c"].tolist() == [2, 2, 1, 2, 0]


def test_a_few_numbers_are_codes_too():
    rows = read(["1", "1.0", "7"])[1]
    assert rows[0] == rows[1] != rows[2]
