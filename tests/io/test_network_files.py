import networkx as nx
import pytest

import cvxprop as cx
from cvxprop import io


@pytest.mark.parametrize(
    "text",
    [
        "1 2 0.5\n2 3\n2 1 0.5\n",
        "# from to\n  1\t2\t0.5\r\n2\t3\t1\r\n",
        "weight,to,from\n0.5,2,1\n1,3,2\n",
        "1\t2 0.5\n2 3\t1\n",
        "1 2\t0.5\n2 3\t1\n",
        "1 2 {'weight': 0.5, 'k': 'a, b'}\n2 3 {}\n",
        "1\t2\t{'weight': np.float64(0.5)}\n2\t3\t{'k': 1}\n",
        "src dst time weight\n1 2 1700000000 0.5\n2 3 1700000001 1\n",
        "% sym positive\n% 2 3 3\n1 2 0.5 1700000000\n2 3 1 1700000001\n",
        "from,to,strength\n1,2,0.5\n2,3,1\n",
        "１ 2 0.5\n2 3 1\n",
        "Source;Target;Weight\n1;2;0,5\n2;3;1\n",
        "My links\nwho,whom,how much\n1,2,0.25\n1,2,0.25\n3,2,1\n",
    ],
)
@pytest.mark.filterwarnings("ignore:.*(lack a weight|took the column)")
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


@pytest.mark.parametrize("head", ["src dst time", "who whom Timestamp", "# SRC DST UNIXTS"])
def test_times_are_not_weights(saved, head):
    file = saved(f"{head}\n1 2 100\n2 3 200\n")
    assert cx.Graph(io.read_edges(file)).edge_weights.tolist() == [1, 1]
    assert cx.Graph(io.read_edges(file, weight=3)).edge_weights.tolist() == [100, 200]


def test_doubtful_weights_are_named(saved):
    file = saved("1 2 1082040961\n2 3 1082155839\n")
    with pytest.raises(cx.InputError, match="looks like a time.*--weight none"):
        io.read_edges(file)
    assert io.read_edges(file, weight=False).weights.max() == 1
    for text in ("a,b,2\nb,c,\nc,d,1\n", "a\tb\t2\nb\tc\t\n", "from to w\nb c\na b 2\n"):
        with pytest.raises(cx.InputError, match="line 2: the weight ''"):
            io.read_edges(saved(text))
    with pytest.warns(UserWarning, match="count as 1, from line 2"):
        io.read_edges(saved("a b 2\nb c\n"))


def test_names_with_spaces_and_the_two_sides_of_a_bipartite_file(saved):
    assert io.read_edges(saved("Van 1\t7\nVan 2\t7\n")).nodes.tolist() == ["Van 1", "7", "Van 2"]
    links = io.read_network(saved("% bip unweighted\n% 2 2 1\n1 1 \n2 1 \n", "out.pairs"))
    assert (links.nodes.tolist(), cx.Graph(links).n_edges) == (["left:1", "right:1", "left:2"], 2)


def test_gml_exponents(saved):
    text = 'graph [ node [ id 1 t "a 1e5" ] node [ id 2 ] edge [ source 1 target 2 weight 1e-05 ] ]'
    links, nodes = io.read_gml(saved(text, "a.gml"))
    assert (links.weights.toarray().tolist(), nodes["t"][1]) == ([[0, 1e-5], [1e-5, 0]], "a 1e5")


def test_matrix_market(saved):
    head = "%%MatrixMarket matrix coordinate {}\r\n% a note\r\n{}\r\n"
    links = io.read_network(saved(head.format("pattern symmetric", "3 3 1\n2 1"), "a.mtx"))
    assert (links.nodes.tolist(), links.directed, links.weights.nnz) == ([1, 2, 3], False, 2)
    file = saved(head.format("real general", "2 2 1\n1 2 0.5"), "a.mtx")
    assert io.read_network(file).directed
    assert io.read_network(file, directed=False).weights[1, 0] == 0.5
    with pytest.raises(cx.InputError, match="read_network"):
        io.read_edges(file)
    with pytest.raises(cx.InputError, match="square"):
        io.read_network(saved(head.format("real general", "2 3 0"), "a.mtx"))


@pytest.mark.parametrize("kind", [nx.MultiGraph, nx.MultiDiGraph])
def test_graphml(tmp_path, kind):
    graph = kind([("a", "é", {"weight": 1e-5}), ("a", "é", {"weight": 2.0}), ("é", "c", {})])
    graph.add_node("alone", team="x")
    nx.write_graphml(graph, file := tmp_path / "a.graphml")
    links = io.read_network(file)
    assert (links.nodes.tolist(), links.directed) == (list(graph), graph.is_directed())
    assert links.weights.toarray().tolist() == nx.to_numpy_array(graph).tolist()
    assert io.read_table(file)["team"].tolist() == [None, None, None, "x"]


@pytest.mark.parametrize(
    "text",
    [
        '"from" "to"\n"1" 10 11\n"2" 11 12\n',
        ",a,b\n0,10,11\n1,11,12\n",
        "time,who,whom\n5,10,11\n6,11,12\n",
        "# columns: time src dst\n# by hand\n5 10 11\n6 11 12\n",
        "source,target,key\n10,11,0\n11,12,0\n",
        "src,dst,Time (s)\n10,11,0\n11,12,20\n",
        "source,target\n10,11.0\n11,12.0\n",
    ],
)
def test_row_numbers_times_and_keys_are_neither_nodes_nor_weights(saved, text):
    graph = cx.Graph(io.read_edges(saved(text)))
    assert (graph.nodes.tolist(), graph.edge_weights.tolist()) == ([10, 11, 12], [1, 1])


@pytest.mark.parametrize(
    "text",
    [
        "# Generated this year\nu v 5\nv w 2\n",
        "u\tv 5\nv\tw 2\n",
        "from,to,type,edge_weight\nu,v,1,5\nv,w,1,2",
    ],
)
def test_weights_are_not_lost(saved, text):
    assert cx.Graph(io.read_edges(saved(text))).edge_weights.tolist() == [5, 2]


def test_a_guess_is_said(saved):
    with pytest.warns(UserWarning, match="took the column 'miles' as the weights"):
        io.read_edges(saved("from,to,miles\na,b,5\n"))
    with pytest.warns(UserWarning, match="#ai,#ml were taken as comments"):
        io.read_edges(saved("from,to\n#ai,#ml\nbo,#ai\n"))
    assert io.read_edges(saved("Ann\tPython 3.11\nBo\tPython 3.12\n")).nodes[1] == "Python 3.11"
