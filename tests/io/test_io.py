import contextlib
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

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
        (
            io.read_network,
            "a.mtx",
            "%%MatrixMarket matrix coordinate real general\n3 3 1\n1 2 .5\n",
        ),
        (io.read_ratings, "a.csv", "user,item,rating\n1,2,3\n2,2,4.5\n"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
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


@pytest.mark.parametrize("name", ["a.csv", "a.arff"])
def test_no_character_is_ever_replaced(saved, name):
    head = "k\n" if name == "a.csv" else "@relation r\n@attribute k string\n@data\n"
    file = saved(head + "優\n良\n青\n黒\n、\n", name, "shift_jis")
    for encoding in (None, "utf-8", "cp1252"):
        with pytest.raises(cx.InputError, match="--encoding"):
            io.read_table(file, encoding=encoding)
    assert io.read_table(file, encoding="shift_jis")["k"].tolist() == list("優良青黒、")


@pytest.mark.parametrize(
    ("written", "given"), [("utf-16-be", "utf-16"), ("utf-16-le", "utf-16-le"), ("utf-8", "utf8")]
)
def test_a_byte_order_mark_under_a_given_encoding(saved, written, given):
    table = io.read_table(saved("\ufeff" + CLEAN, encoding=written), encoding=given)
    assert table.to_dict("list") == EXPECTED


def test_parquets_decimals_durations_and_nans(tmp_path):
    columns = {
        "price": [Decimal("1.25"), None],
        "wait": pa.array([1500, None], pa.duration("ms")),
        "size": pa.array([2.5, np.nan]),
    }
    parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    table = io.read_table(tmp_path / "a.parquet")
    assert (table.iloc[0].tolist(), table.iloc[1].isna().all()) == ([1.25, 1.5, 2.5], True)


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ('n\tnote\tk\n1\t"great film\ta\n2\tok\tb\n3\t15"\ta\n', ['"great film', "ok", '15"']),
        ('n\tnote\tk\n1\t"great\t15"\n2\tok\tb\n', ['"great', "ok"]),
        ('n\tnote\tk\n1\t"two\nlines"\ta\n2\t"a\ttab"\tb\n3\tc\td\n', ["two lines", "a tab", "c"]),
        ('n\tnote\tk\n1\t"def f():\n\treturn"\ta\n', ["def f(): return"]),
        (f"n,note\n1,{'x' * 200_000}\n", ["x" * 200_000]),
    ],
    ids=["stray quotes", "in one row", "real quotes", "code", "long cell"],
)
def test_every_row_and_cell_is_kept(saved, text, notes):
    assert io.read_table(saved(text))["note"].tolist() == notes


def test_a_first_row_of_categories_is_not_lost(saved):
    rows = "old,yes,a\nnew,no,b\nold,no,a\nnew,yes,b\n"
    assert io.read_table(saved(rows)).shape == (4, 3)
    with pytest.warns(UserWarning, match="--no-header"):
        assert list(io.read_table(saved("age,yes,kind\n" + rows))) == ["age", "yes", "kind"]
    with pytest.raises(cx.InputError, match="--no-header"):
        io.read_table(saved("rare,yes,a\n" + rows))


def test_money_and_numbers_that_mark_a_gap(saved):
    with pytest.raises(cx.InputError, match="--decimal"):
        io.read_table(saved("a;b\n$103,500;x\n$99,000;y\n"))
    table = io.read_table(saved("a,b\n$1,-999.0\n€2,3.5\n"), na_values=["-999"])
    assert (table["a"].tolist(), table["b"].isna().tolist()) == (["$1", "€2"], [True, False])


def test_a_workbook_changes_no_value(tmp_path):
    cells = [1234567890123456789, np.inf, "a\uffffb\x01", 0.1 + 0.2, 7, Decimal("1.5"), True]
    io.write_table(pd.DataFrame({"a": pd.Series(cells, dtype=object)}), tmp_path / "t.xlsx")
    stored = [cell.value for cell in openpyxl.load_workbook(tmp_path / "t.xlsx").active["A"][1:]]
    assert stored == ["1234567890123456789", "inf", "a_xFFFF_b_x0001_", 0.1 + 0.2, 7, 1.5, True]
    assert io.read_table(tmp_path / "t.xlsx")["a"][2] == cells[2]


def test_a_protected_file_stays_and_any_failure_is_explained(saved, tmp_path):
    (file := saved("old")).chmod(0o444)
    with pytest.raises(cx.InputError, match="write-protected"):
        io.write_table(pd.DataFrame(EXPECTED), file)
    with pytest.raises(cx.InputError, match="cannot be written.*surrogates"):
        io.write_table(pd.DataFrame({"a": ["\ud800"]}, dtype=object), tmp_path / "t.xlsx")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("file.csv", "old")]


@pytest.mark.parametrize("gap", [",", "\t", "  ", " , "])
def test_arff_as_weka_reads_it(saved, gap):
    rows = [["1.5", "3", "'it\\'s'", "'5 %'"], ["?", "1", "b", "x"]]
    text = (
        "@RELATION r % why,\n@attribute n INTEGER\n@attribute z{3,1,2} % zones\n"
        "@attribute 'who\\'s' {b, 'it\\'s'}\n@attribute s string\n@data\n"
    ) + " % a comment\n".join(map(gap.join, rows))
    table = io.read_table(saved(text, "a.arff"))
    assert table.iloc[0].to_dict() == {"n": 1.5, "z": 3, "who's": "it's", "s": "5 %"}
    assert (table["z"].cat.categories.tolist(), table["n"].isna()[1]) == ([3, 1, 2], True)


@pytest.mark.parametrize(
    "row", ["1,x", "1,x,0,0", "{3 1}", "{0 1,0 2}", "{0}", "1,'x,0", "1,x,0 {2}"]
)
def test_a_bad_arff_row_is_named(saved, row):
    with pytest.raises(cx.InputError, match="line 8"):
        io.read_table(saved(f"{ARFF}1,x,0\n{row}\n", "a.arff"))


def test_train_and_test_get_the_declared_columns_and_one_list_of_labels(saved):
    head = "@relation r\n@attribute c {red,green,blue}\n@attribute z {1,2,3}\n@attribute t {0,1}\n"
    saved('<labels xmlns="urn:x"><label name="t"/></labels>', "flags.xml")
    train = io.read_multilabel(saved(head + "@data\nred,3,1\n", "flags-train.arff"))[0]
    test = io.read_multilabel(saved(head + "@data\nblue,1,0\n", "flags_test.arff"))[0]
    assert np.r_[train, test].tolist() == [[1, 0, 0, 0, 0, 1], [0, 0, 1, 1, 0, 0]]


@pytest.mark.parametrize("n_labels", [None, 2])
@pytest.mark.parametrize(("count", "names"), [(2, ["a", "b"]), (-2, ["b", "c"])])
def test_meka_says_where_its_labels_are(saved, count, names, n_labels):
    columns = "".join(f"@attribute {name} {{0,1}}\n" for name in "abc")
    file = saved(f"@relation 'x: -C {count} -R'\n{columns}@data\n1,0,1\n", "a.arff")
    assert list(io.read_multilabel(file, n_labels)[1]) == names


def test_mekas_count_is_not_trusted_once_the_columns_have_moved(saved):
    columns = "".join(f"@attribute {name} {{0,1}}\n" for name in "abc")
    text = (
        f"@relation 'x: -C 1 -weka.filters.unsupervised.attribute.Remove-R1'\n{columns}@data\n1,0,1"
    )
    assert list(io.read_multilabel(saved(text, "a.arff"), 1)[1]) == ["c"]
    saved('<labels><label name="b"/></labels>', "b.xml")
    assert list(io.read_multilabel(saved(text.replace("Remove", "Copy"), "b.arff"))[1]) == ["b"]


def test_svmlight_without_a_suffix_with_label_sets_and_from_zero(saved):
    table = io.read_table(saved("+1 1:0.7 2:1 \n-1 2:3 \n", "scaled"))
    assert table.to_dict("list") == {"label": [1, -1], "f1": [0.7, 0], "f2": [1, 3]}
    X, Y = io.read_svmlight(saved("1,3 1:5\n 2:1\n3 1:2\n"), zero_based=True, n_features=4)
    assert (X.toarray()[0].tolist(), Y.to_dict("list")) == (
        [0, 5, 0, 0],
        {1: [1, 0, 0], 3: [1, 0, 1]},
    )


def test_a_stray_quote_does_not_merge_rows_of_a_csv_in_silence(saved):
    text = 'n,note,k\n1,"great film,p\n2,ok,n\n3,15" screen,p\n'
    with pytest.raises(cx.InputError, match="line 2: a quote"):
        io.read_table(saved(text))
    with pytest.warns(UserWarning, match="line 2: a quoted cell takes in"):
        io.read_table(saved(text.replace(" screen", "")))


def test_cells_that_only_look_like_something_else(saved):
    assert io.read_table(saved("1\t10:30\n2\t11:45\n", "a.tsv")).shape == (2, 2)
    table = io.read_table(saved("id,x\n1234567890123456789,inf\n,2.5\n"))
    assert table.to_dict("list") == {"id": ["1234567890123456789", None], "x": [np.inf, 2.5]}
    text = "@relation r\n@attribute s string\n@data\n'caf\\u00e9'"
    assert io.read_table(saved(text, "a.arff"))["s"][0] == "café"


def test_a_row_of_totals_is_pointed_out(saved):
    with pytest.warns(UserWarning, match="line 4: the last row is read as data"):
        assert len(io.read_table(saved("name,x\na,1\nb,2\nTotal,3\n"))) == 3
