import contextlib

import numpy as np
import openpyxl
import pandas as pd
import pytest

import cvxprop as cx
from cvxprop import io

CLEAN = "größe,kind,label\n1.5,é,a\n1234.25,y,\n-2,y,b\n"
EXPECTED = {"größe": [1.5, 1234.25, -2.0], "kind": ["é", "y", "y"], "label": ["a", None, "b"]}
ARFF = (
    "% note\n@relation r\n"
    "@attribute 'a b'\treal [0, 9]\n@attribute k {x, y}\n@attribute t {0,1}\n@data\n"
)
GML = (
    "graph [ directed 1 node [ id 1 v 0 ] node [ id 2 v 1 ] "
    + "edge [ source 1 target 2 ] " * 2
    + "]"
)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="file.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(
            content if isinstance(content, bytes) else content.encode(encoding)
        )
        return tmp_path / name

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("y,\n", "y,?\n,,\n\n"),
        "Report for May\n\n" + CLEAN.replace("y,\n", "y,NA\n"),
        "Title;;\n;;\ngröße;kind;label\n1,5;é;a\n1.234,25;y;\n-2;y;b\n",
        'sep=;\ngröße;kind;label;;\n1,5;é;a;;\n"1 234,25";y\n-2;y;b;;\n',
        'größe,kind,label\n"1,5",é,a\n"1234,25",y,\n-2,y,b',
    ],
)
def test_tables_as_people_save_them(saved, text, encoding):
    assert io.read_table(saved(text, encoding=encoding)).to_dict("list") == EXPECTED


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_what_is_written_reads_back(tmp_path, suffix):
    io.write_table(pd.DataFrame(EXPECTED), tmp_path / f"t{suffix}")
    assert io.read_table(tmp_path / f"t{suffix}").to_dict("list") == EXPECTED


def test_an_ambiguous_number_is_settled_by_the_flag(saved):
    file = saved("a\tb\n1,234\tx\n2,500\ty\n")
    with pytest.raises(cx.InputError, match="line 2: '1,234'.*--decimal"):
        io.read_table(file)
    assert io.read_table(file, decimal=",")["a"].tolist() == [1.234, 2.5]
    assert io.read_table(file, decimal=".")["a"].tolist() == [1234, 2500]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        ("a,b\n", "a.csv", "no rows"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "a.csv", "line 4"),
        ('a,b\n1,"2\n3,4\n', "a.csv", "never closed"),
        (b"\x00\x01\x02", "a.csv", "not a text file"),
        ("a,b", "a.xlsx", "workbook"),
        ("a,b", "a.parquet", "Parquet"),
        (ARFF + "1,z,0\n", "a.arff", "line 7"),
        ("1 x:y", "a.svm", "svmlight"),
    ],
)
def test_bad_files(saved, content, name, message):
    with pytest.raises(cx.InputError, match=message):
        io.read_table(saved(content, name))


def test_the_size_limit(saved):
    with pytest.raises(cx.TooLargeError, match="--max-megabytes"):
        io.read_table(saved(CLEAN), max_megabytes=1e-5)


@pytest.mark.parametrize(
    "rows", ["1.5,y,1\n0,x,0\n", "{0 1.5,1 y,2 1}\n{}\n", "{0 1.5,1 y,2 1}\n0,x,0\n"]
)
def test_arff_dense_sparse_and_multilabel(saved, rows):
    file = saved(ARFF + rows, "a.arff")
    assert io.read_table(file).to_dict("list") == {"a b": [1.5, 0], "k": ["y", "x"], "t": [1, 0]}
    saved('<labels xmlns="urn:x"><label name="t"/></labels>', "a.xml")
    X, Y = io.read_multilabel(file)
    assert (X @ np.eye(3)).tolist() == [[1.5, 0, 1], [0, 1, 0]]
    assert Y.to_dict("list") == {"t": [1, 0]}


@pytest.mark.parametrize(
    "text",
    [
        "1 2 0.5\n2 3\n2 1 0.5\n",
        "# from to\n  1\t2\t0.5\r\n2\t3\t1\r\n",
        "weight,to,from\n0.5,2,1\n1,3,2\n",
        "１ 2 0.5\n2 3 1\n",
        "Source;Target;Weight\n1;2;0,5\n2;3;1\n",
        "My links\nwho,whom,how much\n1,2,0.25\n1,2,0.25\n3,2,1\n",
    ],
)
def test_edge_lists(saved, text):
    graph = cx.Graph(io.read_edges(saved(text)))
    assert (graph.nodes.tolist(), graph.edge_weights.tolist()) == ([1, 2, 3], [0.5, 1])


def test_bad_edges(saved):
    with pytest.raises(cx.InputError, match="line 1: the weight 'oops'"):  # not taken for a header
        io.read_edges(saved("a b oops\nb c 1\n"))
    with pytest.raises(cx.InputError, match="line 2: the weight '-1'"):
        io.read_edges(saved("a b 1\nb c -1\n"))
    with pytest.raises(cx.InputError, match="line 2: 'c' is not one of the nodes"):
        io.read_edges(saved("a b\nb c\n"), nodes=["a", "b"])


def test_gml_with_repeated_arcs_and_ratings_without_a_header(saved):
    links, nodes = io.read_gml(saved(GML, "a.gml"))
    assert (links.directed, links.weights[0, 1], nodes["v"].tolist()) == (True, 2, [0, 1])
    for separator in ("\t", "::"):
        ratings = io.read_ratings(saved("1 7 5 999\n2 7 3 999\n".replace(" ", separator)))
        assert ratings.values.tolist() == [[1, 7, 5], [2, 7, 3]]


def test_formulas_stay_text(tmp_path):
    cells = ["=1+1", " =A1", "@SUM(A1)", "+cmd|x", "-", "-1,5", "a=b"]
    io.write_table(pd.DataFrame({"=h": cells}), tmp_path / "t.csv")
    written = pd.read_csv(tmp_path / "t.csv")["'=h"].tolist()
    assert written == ["'" + cell for cell in cells[:4]] + cells[4:]
    io.write_table(pd.DataFrame({"=h": cells}), tmp_path / "t.xlsx")
    column = openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in column] == [(c, "s") for c in ["=h", *cells]]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "t.xlsx").write_text("old")
    with pytest.raises(cx.InputError, match="longer"):
        io.write_table(pd.DataFrame({"a": ["x" * 40_000]}), tmp_path / "t.xlsx")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("t.xlsx", "old")]


@pytest.mark.parametrize(
    ("read", "name", "seed"),
    [
        (io.read_table, "a.csv", CLEAN + '"3,5";x\n'),
        (io.read_table, "a.arff", ARFF + "{0 1.5,1 y}\n?,x,1\n"),
        (io.read_table, "a.svm", "1 1:0.5 3:2\n-1 2:1\n"),
        (io.read_table, "a.gml", GML),
        (io.read_edges, "a.txt", "from to\n# c\n1 2 0.5\n2 3\n"),
        (io.read_ratings, "a.csv", "user,item,rating\n1,2,3\n2,2,4.5\n"),
    ],
)
def test_damaged_files_are_read_or_refused_but_never_crash(saved, read, name, seed):
    generator = np.random.default_rng(0)
    pieces = [bytes([c]) for c in b",;\t \"'\n\r\x00\xff{}%#?-.e19"] + [
        b"",
        b"::",
        b"1e999",
        b"9" * 30,
    ]
    read_fine = 0
    for _ in range(250):
        data = bytearray(seed.encode())
        for _ in range(generator.integers(1, 4)):
            at = generator.integers(len(data) + 1)
            data[at : at + generator.choice([0, 1, 1, 8])] = pieces[generator.integers(len(pieces))]
        with contextlib.suppress(cx.InputError):
            read(saved(bytes(data), name))
            read_fine += 1
    assert 0 < read_fine < 250
