import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mmab_env import InputError, read_means_table

MATRIX = [[0.9, 0.5, 0.07], [0.2, 1.0, 0.0]]


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("means") / "means.csv"

    def write_and_read(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return read_means_table(path).tolist()

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "0.9,0.5,0.07\n0.2,1,0",
        "\ufeff0.9, 0.5, 7E-02,\r\n\r\n.2, 1.0, 0,\r\n,,,\r\n",
        "0,9;0,5;0,07\n0,2;1;0\n",
        '"0,9","0,5","0,07"\n"0,2",1,0\n',
        "90%\t50 %\t7,0\xa0%\r20%\t100%\t0%",
        "sep=;\nLinks, measured in 2026;;;\n;;;\nnode;A;B;C\nMüller;0,9;0,5;0,07\nNg;0,2;1;0\n",
        "Table 1\nplayer,a,b,c\n1,0.9,0.5,0.07\n2,0.2,1,0\n",
        ",0,1,2\n0,0.9,0.5,0.07\n1,0.2,1.0,0.0\n",
        "1,2,3\n0.9,0.5,0.07\n0.2,1,0\n",
        "channel,11,12,13\nA,0.9,0.5,0.07\nB,0.2,1,0\n",
        ",site,name,a,b,c\n,x,A,0.9,0.5,0.07\n,y,B,0.2,1,0\n",
        "a,b,name,c,note\n0.9,0.5,A,0.07,indoors\n0.2,1,B,0,\n",
        ",Player 1,Player 2\nA,0.9,0.2\nB,0.5,1\nC,0.07,0\n",
        "arm 1,0.9,0.2\narm 2,0.5,1\narm 3,0.07,0\n",
    ],
)
def test_saved_forms_give_the_same_matrix(read_text, text):
    assert read_text(text) == MATRIX


def test_encoding_of_labels_is_irrelevant(read_text):
    assert read_text("Müller;0,9;0,5;0,07\nJosé;0,2;1;0", "cp1252") == MATRIX
    with pytest.raises(InputError, match="save it as CSV in UTF-8"):
        read_text("0.9,0.5", "utf-16")


@pytest.mark.parametrize(
    "text", ["1,0.5,0.1", "arm 1,arm 2,arm 3\n1,0.5,0.1", "mean\n1\n0.5\n0.1", "arm;mean\n1;1\n2;0,5\n3;0,1"]
)
def test_single_row_or_column_is_a_list_of_means(read_text, text):
    assert read_text(text) == [1, 0.5, 0.1]


@given(arrays(float, st.tuples(st.integers(2, 4), st.integers(2, 4)), elements=st.floats(0, 1)), st.booleans())
def test_any_matrix_is_read_exactly(read_text, matrix, has_decimal_commas):
    text = "\n".join(",".join(map(repr, row)) for row in matrix.tolist())
    np.testing.assert_equal(read_text(text.replace(",", ";").replace(".", ",") if has_decimal_commas else text), matrix)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no cell is a number"),
        ("a,b\n90,50\n20,70", "percentage with its sign"),
        ("0.9,0.5\n0.2", "line 2, column 2 .* not ''"),
        ("0.9,0.5\n\n0.2,n/a", "line 3, column 2 .* not 'n/a'"),
        ("a,b,c\n0.9,0.5,\n0.2,0.1,", "line 2, column 3"),
        ("A,n/a,0.5\nB,0.2,0.1", "line 1, column 2 .* not 'n/a'"),
        ("name,a,b\nA,90,50\nB,0.2,0.1", "line 2, column 2 .* not '90'"),
        ("name,a,b\nA,,\nB,0.2,0.1", "line 2, column 2 .* not ''"),
        ("0.9x,0.5,0.1", "column 1 .* not '0.9x'"),
        ("0.9,x,0.1", "column 2 .* not 'x'"),
        ("a,b,c\n0.9,#DIV/0!,0.1\n0.2,#DIV/0!,0.1", "not '#DIV/0!'"),
        ("0.9,1.5\n0.2,0.1", "not '1.5'"),
        ("0,9\n0,5", "may separate arms or start a fraction"),
        ("0,1\n0,1", "may separate arms or start a fraction"),
        ("0,9,0,5\n0,2,0,1", "not '9'"),
        ("0,1\n0.5,0.2", "line 1 may be a header"),
        ("0,0.9,0.5\n1,0.2,0.1", "row numbers or means"),
        ("start,a,b\n0,0.9,0.5\n500,0.2,0.1", "not '500'"),
        ("A,0.9,0.5\nB,0.1,0.1\nAverage,0.5,0.3", "row 'Average' may summarize"),
        ("a,b,Total\n0.1,0.2,0.3\n0.1,0.1,0.2", "column 'Total' may summarize"),
    ],
)
def test_invalid_or_ambiguous_table_names_the_cause(read_text, text, message):
    with pytest.raises(InputError, match=rf"means\.csv: .*{message}"):
        read_text(text)


def test_missing_or_huge_file_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"means\.csv: No such file"):
        read_means_table(tmp_path / "means.csv")
    with (tmp_path / "means.csv").open("wb") as file:
        file.truncate(10**8)
    with pytest.raises(InputError, match="above the limit"):
        read_means_table(tmp_path / "means.csv")
