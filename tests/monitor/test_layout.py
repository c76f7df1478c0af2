import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringfence.monitor.space import Space
from ringfence_schemas.errors import InputError

RNG = np.random.default_rng(0)
TABLE = {
    "Age": RNG.normal(40, 10, 200),
    "city": RNG.choice(["Oslo", "Lima", "3"], 200).astype(object),
    "income": RNG.lognormal(10, 2, 200),
    "version": np.full(200, 7),
}
MATRIX = RNG.random((200, 3))
table, matrix = Space.fit(TABLE), Space.fit(MATRIX)
text = Space.fit(np.array([f"order {n} of {n % 7} boxes" for n in range(100)], object))


def strangeness(space, inputs):
    return space.strangeness(space.project(space.encode(space.prepare(inputs))))


def test_kinds_and_columns():
    assert (table.kind, matrix.kind, text.kind) == ("table", "numeric", "text")
    assert (table.columns, matrix.columns) == (tuple(TABLE), ())
    assert table.categorical == (False, True, False, False)


def test_named_columns_may_come_in_any_order_or_case_or_as_a_matrix():
    expected = table.prepare(TABLE)
    shouted = {name.upper(): TABLE[name][:, None] for name in reversed(TABLE)}
    plain = np.array(list(TABLE.values()), object).T
    for inputs in (shouted, plain, {"input-0": plain}, plain.astype(str), plain.tolist()):
        np.testing.assert_array_equal(table.prepare(inputs), expected)


def test_a_matrix_profile_takes_named_columns_in_the_order_given_and_any_trailing_shape():
    named = dict(zip("zya", MATRIX.T, strict=True))
    for inputs in (named, MATRIX[:, None, :], np.asfortranarray(MATRIX)):
        np.testing.assert_array_equal(matrix.prepare(inputs), MATRIX.astype("f4"))


def test_common_categories_in_an_unheard_of_combination_are_strange():
    rng = np.random.default_rng(1)
    kinds = rng.integers(6, size=(2_000, 1))
    codes = np.where(rng.random((2_000, 24)) < 0.1, rng.integers(6, size=(2_000, 24)), kinds)
    rows = np.array(list("abcdef"), object)[codes]
    space = Space.fit(rows[:1_500])
    assert (strangeness(space, rows[1_500:]) > 1).mean() < 0.01
    assert (strangeness(space, rng.permuted(rows[1_500:], axis=0)) > 1).mean() > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_a_column_with_one_rare_extra_grade_fits(seed):
    rng = np.random.default_rng(seed)
    rows = np.c_[rng.integers(11, size=400), rng.random((400, 2))]
    rows[0, 0] = 11  # only some folds see it, so they choose different gauges
    assert (strangeness(Space.fit(rows), rows) > 1).mean() < 0.01


def test_a_category_is_the_same_however_it_is_spelt():
    rows = np.array([[40, city, 1, 7] for city in ("3", 3, 3.0, b"3")], object)
    assert table.prepare(rows)[:, 1].tolist() == [table.prepare(rows)[0, 1]] * 4
    assert table.prepare(rows)[0, 1] >= 0


@pytest.mark.parametrize(
    "row",
    [
        [None, "Oslo", 2e4, 7],
        [40, None, np.nan, 7],
        [40, "Atlantis", 2e4, 7],
        [40, "Oslo", 2e4, 8],
    ],
)
def test_missing_values_new_categories_and_changed_constants_are_ordinary(row):
    assert strangeness(table, np.array([row], object)) < 1


@pytest.mark.parametrize(
    ("space", "inputs", "cause"),
    [
        (matrix, np.ones((2, 4)), "expected 3 values a row.*found 4"),
        (matrix, np.ones(3), "found 1"),
        (matrix, np.array(1.0), "single value"),
        (matrix, np.array([[1, np.nan, -np.inf]], "f4"), "column 2 holds an infinite"),
        (matrix, np.array([[1, np.inf, 1]], "f2"), "column 1 holds an infinite"),
        (matrix, np.array([[1, 1e300, 1]]), "column 1 holds a value beyond"),
        (matrix, np.array([[1, 10**400, 1]], object), "must hold numbers"),
        (matrix, np.array([[1, "inf", 1]], object), "infinite"),
        (matrix, np.array([[1, 1j, 1]]), "must hold numbers"),
        (matrix, {}, "no columns"),
        (matrix, {"a": np.ones(2), "b": np.ones(2), "c": np.ones(3)}, "numbers of rows"),
        (table, TABLE | {"Age": TABLE["city"]}, "'Age' must hold numbers"),
        (table, TABLE | {"note": TABLE["city"]}, "'note' is not in the reference"),
        (table, TABLE | {"age": TABLE["Age"]}, "repeated"),
        (table, {"Age": TABLE["Age"], "city": TABLE["city"]}, "'income'.*missing"),
        (text, np.ones(2), "expected text"),
        (text, np.array([["a", "b"]], object), "one text a row"),
    ],
)
def test_bad_inputs_name_their_cause(space, inputs, cause):
    with pytest.raises(InputError, match=cause):
        space.prepare(inputs)


CELLS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.binary()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(CELLS, min_size=4, max_size=4), min_size=1, max_size=3))
def test_any_cells_are_refused_or_scored(rows):
    try:
        scores = strangeness(table, np.array(rows, object))
    except InputError:
        return
    assert scores.shape == (len(rows),)
    assert np.isfinite(scores).all()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(st.characters()), min_size=1, max_size=4))
def test_any_text_is_encoded_the_same_alone_and_in_a_batch(texts):
    rows = text.prepare(np.array(texts, object))
    alone = np.concatenate([text.encode(rows[at : at + 1]) for at in range(len(rows))])
    assert np.isfinite(alone).all()
    np.testing.assert_allclose(text.encode(rows), alone, atol=1e-4)


def test_scripts_without_spaces_are_read_by_character():
    rows = np.array(["今天天气很好我们去公园", "今天天气很好我们去学校", "价格太贵"], object)
    one, near, far = text.encode(rows)
    assert np.linalg.norm(one - near) < 0.6 * np.linalg.norm(one - far)
