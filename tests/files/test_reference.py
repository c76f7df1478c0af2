import gzip
import io
import re
import subprocess
import sys

import numpy as np
import pytest

from ringfence.profile import Profile
from ringfence_schemas.errors import InputError
from ringfence_services.files import delimited
from ringfence_services.files.labelled import read_sample, read_whole
from ringfence_services.files.reference import load_profile, read_reference


def npy(array):
    sink = io.BytesIO()
    np.save(sink, array)
    return sink.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_matrix_keeps_its_shape(save, pack):
    images = np.arange(24, dtype="u1").reshape(2, 3, 4)
    np.testing.assert_array_equal(read_reference(save(pack(npy(images)))), images, strict=True)


@pytest.mark.parametrize("content", [npy(np.array([{}])), npy(np.ones((9, 9)))[:-8], npy(1j)])
def test_pickles_and_damaged_matrices_are_refused(save, content):
    with pytest.raises(InputError, match="numbers or text"):
        read_reference(save(content))


def test_labels_and_log_columns_are_not_features(save):
    path = save("Report\n\nAge;Label;ts;Port\n22,5;1;5;S\n38;0;6;\n")
    inputs, table = read_whole(path, None, labelled=True)
    for found in (inputs, read_reference(path)):
        assert {k: v.tolist() for k, v in found.items()} == {"Age": [22.5, 38], "Port": ["S", None]}
    assert table["label"].to_pylist() == ["1", "0"]


def test_a_first_row_of_numbers_is_data(save, capsys):
    assert read_reference(save("5.1,3.5\n4.9,3.0\n"))["x0"].tolist() == [5.1, 4.9]
    assert "no header" in capsys.readouterr().err
    assert read_reference(save("0,1\n4.9,3.0\n"))["0"].tolist() == [4.9]


@pytest.mark.parametrize("content", ["1.5e+00 2\n-3 4\n", "[1.5, 2]\n\n[-3, 4]\n"])
def test_a_list_of_numbers_a_line_needs_no_header(save, content):
    assert read_reference(save(content)).tolist() == [[1.5, 2], [-3, 4]]


@pytest.mark.parametrize("form", ["${}", "{} €", "{}.5%", "({})", "{}-"])
def test_dressed_numbers_are_not_taken_for_words(save, form):
    def table(levels):
        return save("x,y\n" + "".join(f"1,{form.format(n % levels)}\n" for n in range(99)))

    assert len(set(read_reference(table(3))["y"])) == 3
    with pytest.raises(InputError, match="column 'y' holds cells like"):
        read_reference(table(99))


def test_ids_are_pointed_out(save, capsys):
    read_reference(save("n,name,x\n" + "".join(f"{n},u{n},{n % 7}\n" for n in range(99))))
    assert re.findall("'(.+)' looks like an id", capsys.readouterr().err) == ["n", "name"]


@pytest.mark.parametrize("content", [npy(np.full((50, 3), np.nan)), "x,y\n" + "1,a\n" * 50])
def test_a_reference_of_one_row_repeated_is_refused(save, content):
    with pytest.raises(InputError, match="every row is the same"):
        load_profile(save(content))


def test_skipped_rows_are_shown(save, capsys):
    assert len(read_reference(save("x,y\n-,-\n" + "1,2\n" * 30 + "#DIV/0!,2\n"))["x"]) == 30
    shown = capsys.readouterr().err
    assert "line 2: every feature is empty" in shown
    assert "line 33: column 'x' is '#DIV/0!'" in shown


def test_a_reference_larger_than_memory_is_sampled_evenly(save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4096)
    sample = read_sample(save("x\n" + "\n".join(map(str, range(40_000)))), memory=40_000)["x"]
    assert 2000 < len(sample) < 6000
    assert np.histogram(sample, 4, (0, 40_000))[0].min() > len(sample) / 5


def test_a_saved_profile_loads_without_arrow(save):
    profile = Profile.fit(np.random.default_rng(0).normal(size=(200, 5)))
    script = (
        "import sys; from ringfence_services.files.reference import load_profile; "
        "print(load_profile(sys.argv[1]).id, 'pyarrow' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, save(profile.to_bytes())])
    assert printed.decode().split() == [profile.id, "False"]
