"""Files that could mean two things are read rightly, or get a question."""

import gzip

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import cvxprop as cx
from cvxprop import io

EDGES = pd.DataFrame({"who": ["ann", "bo"], "whom": ["bo", "cy"], "weight": [2, 1]})
MTX = "%%MatrixMarket matrix coordinate {} general\n2 2 1\n1 2 {}\n"
GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="w" for="all" attr.name="weight" attr.type="double"><default>2.5</default></key>
<graph edgedefault="undirected"><node id="a"/><node id="b">{}</node><edge source="a" target="b"/>
</graph></graphml>"""


def edges_of(file, **options):
    graph = cx.Graph(io.read_network(file, **options))
    return graph.nodes.tolist(), graph.edge_weights.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "id,person1,person2\n1,ann,bo\n2,bo,cy\n",
        "id,parent_id\nann,bo\nbo,cy\n",
        "from\tto\n1\tann\tbo\n2\tbo\tcy\n",
        "0,1\nann,bo\nbo,cy\n",
        ",0,1\n0,ann,bo\n1,bo,cy\n",
        "person1,person2\nann,bo\nbo,cy\n",
    ],
)
def test_the_columns_of_people_are_found(saved, text):
    assert edges_of(saved(text)) == (["ann", "bo", "cy"], [1, 1])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("id,who,whom\n1,ann,bo\n2,cy,di\n", "'id', 'who', 'whom'.*source="),
        ("id,user_id,friend_id\n4,2,9\n6,3,10\n10,4,11\n", "source="),
        ("edge_id,id,parent\n1,ann,bo\n2,cy,di\n", "source="),
        ("from to\n1 10 11\n2 12 13\n", "source="),
        ("id,client,server\n1,192.168.0.1,192.168.0.2\n2,192.168.0.2,192.168.0.3\n", "source="),
        ("target,weight\nbo,2\ncy,1\n", "two nodes beside its weight"),
        ("1,friend,2\n2,work,3\n", "source="),
        ("1,ann,bo\n2,bo,cy\n", "source="),
        ("1 10 11\n2 11 12\n3 12 10\n", "source="),
        ("".join(f"{n} {n % 12} {n * 5 % 12}\n" for n in range(40)), "source="),
        ("      2 1 2\n     13 2 3\n", "uniq -c"),
        ("1 2 3\n2 1 3\n3 1 2\n", "matrix|adjacency list"),
        ("1 2 3\n2 3\n3 4\n", "adjacency list"),
        ("a b c d\nb c\nc d\n", "adjacency list"),
        ("0 1 1\n1 0 0\n1 0 0\n", "square matrix"),
        (",a,b,c\na,0,1,0.5\nb,1,0,0\nc,0.5,0,0\n", "square matrix"),
        ("0 1 1 2\n1 0 2 1\n", "edge_index"),
        (
            "protein1 protein2 neighborhood fusion score\na b 0 0 900\n",
            "'fusion', 'score'.*weight=",
        ),
        ("a b 20190301\nb c 20190302\n", "looks like a time"),
        ("a b 1551398400000000\n", "looks like a time"),
        ("from,to\na,NA\nb,NA\n", "line 2: 'NA' may be a missing node"),
        ('% Pajek\n*Vertices 2\n1 "a"\n', "Pajek"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*lacks a name")
def test_a_doubt_is_a_question(saved, text, words):
    with pytest.raises(cx.InputError, match=words):
        io.read_network(saved(text))


@pytest.mark.parametrize("size", [5, 8, 30])
@pytest.mark.parametrize("shape", ["path", "star", "tree"])
@pytest.mark.filterwarnings("ignore:.*as the nodes")
def test_small_whole_weights_are_not_taken_for_nodes(saved, shape, size):
    random = np.random.default_rng(size)
    for weights in (random.integers(1, 5, size), np.arange(1, size + 1)):
        parents = {"path": range(size), "star": [0] * size}
        parents["tree"] = random.integers(np.arange(1, size + 1))
        rows = zip(range(1, size + 1), parents[shape], weights, strict=True)
        links = io.read_edges(saved("".join(f"{a} {b} {w}\n" for a, b, w in rows)))
        assert links.weights.sum() == 2 * weights.sum()


@pytest.mark.filterwarnings("ignore:.*as the nodes")
def test_a_rating_is_the_weight_whatever_follows_it(saved):
    with pytest.warns(UserWarning, match="'rating' as the weights"):
        assert edges_of(saved("user,item,rating,votes\na,x,4,10\nb,x,2,7\n"))[1] == [4, 2]


def test_a_sheet_may_start_anywhere(tmp_path):
    EDGES.to_excel(tmp_path / "e.xlsx", index=False, startrow=2, startcol=1)
    assert edges_of(tmp_path / "e.xlsx") == (["ann", "bo", "cy"], [2, 1])


def test_the_options_answer_them(saved):
    file = saved("id,who,whom,a,b\n1,ann,bo,0,5\n2,cy,di,0,7\n")
    assert edges_of(file, source="who", target=3, weight="b") == (["ann", "bo", "cy", "di"], [5, 7])
    assert io.read_edges(saved("NA EU\n"), nodes=["EU", "NA"]).weights.nnz == 2
    with pytest.raises(cx.InputError, match="not enough"):
        io.read_edges(file, source=1)


def test_packed_files_and_other_formats(saved, tmp_path):
    EDGES.to_csv(tmp_path / "e.csv.gz", index=False)
    EDGES.to_excel(tmp_path / "e.xlsx", index=False)
    EDGES.to_parquet(tmp_path / "e.parquet")
    graph = nx.from_pandas_edgelist(EDGES, "who", "whom", "weight")
    nx.write_gexf(graph, tmp_path / "e.gexf")
    nx.write_graphml(graph, tmp_path / "e.graphml.gz")
    for file in tmp_path.iterdir():
        assert edges_of(file) == (["ann", "bo", "cy"], [2, 1]), file
    assert io.read_table(tmp_path / "e.csv.gz")["weight"].tolist() == [2, 1]
    sp.save_npz(tmp_path / "e.npz", nx.to_scipy_sparse_array(graph))
    assert edges_of(tmp_path / "e.npz") == ([0, 1, 2], [2, 1])
    with pytest.raises(cx.TooLargeError, match="unpacks"):
        io.read_network(saved(gzip.compress(b"1 2\n" * 10**6), "big.txt.gz"), max_megabytes=1)
    with pytest.raises(cx.InputError, match="gzip"):
        io.read_network(saved(gzip.compress(b"1 2\n" * 99)[:-9], "cut.txt.gz"))
    with pytest.raises(cx.InputError, match="SIF"):
        io.read_network(saved("a pp b\n", "e.sif"))


def test_declared_values_are_whole(saved):
    for field, cell, value in [("real", "2.5D-03", 0.0025), ("integer", "1e3", 1000)]:
        assert io.read_network(saved(MTX.format(field, cell), "a.mtx")).weights[0, 1] == value
    with pytest.raises(cx.InputError, match="line 3"):
        io.read_network(saved(MTX.format("real", "1,5"), "a.mtx"))
    assert edges_of(saved(GRAPHML.format(""), "a.graphml")) == (["a", "b"], [2.5])
    with pytest.raises(cx.InputError, match="inside a node"):
        io.read_network(saved(GRAPHML.format('<graph><node id="c"/></graph>'), "a.graphml"))
    arff = "@relation r\n@attribute a {'?','',x}\n@data\n'?'\n''\n?\nx\n"
    assert io.read_table(saved(arff, "a.arff"))["a"].tolist() == ["?", "", None, "x"]


@pytest.mark.parametrize("head", [",label", "id,"])
def test_rows_with_gaps_are_no_title(saved, head):
    table = io.read_table(saved(f"{head}\na,\nb,\nc,red\nd,blue\ne,red\n"), header=True)
    assert table.iloc[:, 0].tolist() == list("abcde")


def test_the_row_names_of_r(saved):
    table = io.read_table(saved('"x" "kind"\n"a" 1.5 "p"\n"b" 2 "q"\n'))
    np.testing.assert_array_equal(
        table.to_numpy(), np.array([["a", 1.5, "p"], ["b", 2, "q"]], object)
    )
    with pytest.raises(cx.InputError, match="3 cells under a header of 2"):
        io.read_table(saved("name,size\nfir,1,5\noak,2,5\n"), separator=",")


@pytest.mark.filterwarnings("ignore:.*as the nodes")
@pytest.mark.parametrize("head", ["employee_id,manager_id,years", "user,item,rating"])
def test_a_clear_header_needs_no_option(saved, head):
    with pytest.warns(UserWarning, match="as the weights"):
        assert edges_of(saved(f"{head}\n1,0,2\n2,0,3\n3,1,4\n4,1,1\n5,1,2\n"))[1] == [2, 4, 1, 2, 3]


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (io.read_edges, "regulator,gene\na,b\nb,c\nc,a\n"),
        (io.read_edges, "4 3\n1 2\n2 3\n3 4\n"),
        (io.read_table, "name,2019,2020\nfir,1.5,3\noak,2.5,4\n"),
        (io.read_table, "Report,2020,\nname,x,y\nfir,1,2\noak,3,4\n"),
    ],
)
def test_a_row_that_may_be_a_header_is_named(saved, read, text):
    with pytest.warns(UserWarning, match="read as (an edge|data)"):
        read(saved(text))


def test_a_table_for_the_screen_is_refused(saved):
    with pytest.raises(cx.InputError, match="Export it as CSV"):
        io.read_table(saved(" a | b\n---+---\n Ann | 3\n Bo | 4\n(2 rows)\n"))


def test_a_markdown_fence_is_no_row(saved):
    assert io.read_table(saved("```csv\nname,size\nfir,1\n```\n")).values.tolist() == [["fir", 1]]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("cy,None", "line 4: 'None'.*gap"),
        ("cy,(blank)", "gap"),
        ("cy,-", "gap"),
        ("Total,2", "total"),
        ("cy,#REF!", "spreadsheet"),
        ("cy,1.23457E+15", "spreadsheet"),
        ("cy,ann.", "may be 'ann'"),
        ("source,target\ncy,di", "line 4.*repeat the header"),
        ("cy,ANN", "'ANN'.*may be 'ann'"),
        ("007,cy\n7,cy", "line 5: '7'.*may be '007'"),
        ("di,ann; cy", "several"),
    ],
)
def test_a_name_that_may_be_no_node_gets_a_warning(saved, lines, words):
    with pytest.warns(UserWarning, match=words):
        io.read_edges(saved(f"source,target\nann,bo\nbo,cy\n{lines}\n"))


@pytest.mark.filterwarnings("error")
def test_listed_nodes_are_never_in_doubt(saved):
    nodes = ["None", "ann", "ANN", "-"]
    assert io.read_edges(saved("None,ann\nANN,-\n"), nodes=nodes).weights.nnz == 4


def test_a_databases_null_is_a_gap(saved):
    with pytest.raises(cx.InputError, match="missing node"):
        io.read_edges(saved("a,b\nb,\\N\n"))
    assert io.read_table(saved("x,y\n1,\\N\n2,3\n"))["y"].isna().tolist() == [True, False]


def test_titles_above_an_edge_lists_header_are_skipped(saved):
    file = saved('Calls,,\nIn March,,\n,,\nsource,target,weight\nann,bo,"3,900"\n')
    assert edges_of(file, decimal=".") == (["ann", "bo"], [3900])


def test_unused_durations_are_mentioned(saved):
    with pytest.warns(UserWarning, match="'minutes' is not used"):
        io.read_edges(saved("source,target,minutes\nann,bo,9:45\n"))


def test_ids_can_keep_their_zeros(saved):
    graph = cx.Graph(io.read_network(saved("007,010\n010,020\n", "edges.csv")))
    file = saved("id,kind\n007,a\n020,b\n,a\n")
    with pytest.raises(cx.InputError, match="The graph has '007'"):
        cx.Harmonic(
            graph, io.read_table(saved("id,kind\n007,a\n", "one.csv")).set_index("id")["kind"]
        )
    assert io.read_table(file, text_columns="id")["id"].tolist() == ["007", "020", None]


@pytest.mark.parametrize(
    "text",
    [
        "user_id,link,friend_id\n1,knows,7\n1,likes,8\n",
        "1 0 1\n2 0 2\n3 0 3\n4 1 2\n5 1 3\n",
    ],
)
def test_guessed_columns_of_nodes_are_named(saved, text):
    with pytest.warns(UserWarning, match="took the columns .* as the nodes.*source="):
        io.read_edges(saved(text))


def test_weights_without_a_heading_above_a_path(saved):
    with pytest.warns(UserWarning, match="lacks a name"):
        assert edges_of(saved("from\tto\n1\t2\t0.5\n2\t3\t1.5\n")) == ([1, 2, 3], [0.5, 1.5])


@pytest.mark.parametrize("head", [",source,target", ",a,b"])
def test_three_numbered_edges_are_no_matrix(saved, head):
    assert edges_of(saved(f"{head}\n0,1,2\n1,2,3\n2,3,4\n")) == ([1, 2, 3, 4], [1, 1, 1])


def test_text_is_read_whatever_its_suffix_and_a_binary_file_is_named(saved):
    assert edges_of(saved("a\tb\nb\tc\n", "e.xls")) == (["a", "b", "c"], [1, 1])
    with pytest.raises(cx.InputError, match="old Excel workbook"):
        io.read_network(saved(b"\xd0\xcf\x11\xe0\0\0", "e.xls"))
