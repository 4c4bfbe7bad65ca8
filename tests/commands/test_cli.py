import csv
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from cvxprop.cli import METHODS
from tests.cases import blobs

X, Y, TRUTH = blobs(90, labels=3, spread=5.0)
NAMES = np.array(["früh", "mid", "late", ""])


@pytest.fixture
def table():
    words = np.array([f"word{i}" for i in range(30)])
    picks = 10 * TRUTH[:, None] + np.random.default_rng(0).integers(12, size=(90, 12))
    columns = {"id": np.arange(100, 190), "x": X[:, 0].round(3), "y": X[:, 1].round(3)}
    text = [" ".join(row) for row in words[picks % 30]]
    frame = pd.DataFrame(
        columns | {"kind": np.array(list("pqr"))[TRUTH], "note": text, "label": NAMES[Y]}
    )
    frame.loc[20, "x"], frame.loc[21, "kind"] = np.nan, None
    return frame


@pytest.mark.parametrize("method", METHODS)
def test_every_method_labels_and_verifies(run, table, method):
    table.to_csv("in.csv", index=False)
    flags = ["--method", method, *["--text", "note"] * (method == "directed-text")]
    assert run(*flags)[0] == 0
    assert np.mean(pd.read_csv("in.labeled.csv")["predicted"] == NAMES[TRUTH]) > 0.9
    status, printed = run(*flags, "--rows", "60", verb="verify")
    assert (status, "subsample of 60 rows" in printed) == (0, True), printed


def test_a_european_file_keeps_its_cells_and_gets_the_same_answer(run, table, tmp_path):
    table.to_csv("in.csv", index=False)
    text = "Messung 2020;;\r\n\r\n" + table.to_csv(
        index=False, sep=";", decimal=",", lineterminator="\r\n"
    )
    (tmp_path / "eu.csv").write_bytes(text.encode("cp1252"))
    run()
    printed = " ".join(run("-o", "out.csv", file="eu.csv")[1].split())
    assert "id left out: an identifier" in printed
    assert "x number, standardised; 1 gap(s) filled with the median" in printed
    rows = list(
        csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines(), delimiter=";")
    )
    assert [row[:-3] for row in rows] == list(csv.reader(text.splitlines()[2:], delimiter=";"))
    assert pd.read_csv("out.csv", sep=";", decimal=",").equals(pd.read_csv("in.labeled.csv"))


def test_many_labels_do_not_all_go_to_the_commonest_class(run):
    points = np.random.default_rng(0).normal(size=(400, 6))
    truth = np.where(points[:, 0] > 0.8, "rare", "usual")
    table = (
        pd.DataFrame(points).add_prefix("f").assign(label=np.where(np.arange(400) % 2, truth, ""))
    )
    table.to_csv("in.csv", index=False)
    assert "Chose --alpha" in run()[1]
    assert (pd.read_csv("in.labeled.csv")["predicted"][::2] == "rare").sum() > 10


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_other_formats(run, table, suffix):
    kind = suffix.replace("xlsx", "excel")
    getattr(table, f"to_{kind}")(f"in.{suffix}", index=False)
    assert run(file=f"in.{suffix}")[0] == 0
    written = getattr(pd, f"read_{kind}")(f"in.labeled.{suffix}")
    assert written["predicted"].tolist() == NAMES[TRUTH].tolist()
    assert written["y"].tolist() == table["y"].tolist()


@pytest.mark.parametrize("directed", [[], ["--directed"]])
def test_a_given_graph(run, tmp_path, directed):
    (tmp_path / "in.csv").write_text("label,name\nx,a\n,b\n,c\ny,d\n,alone\n")
    (tmp_path / "links.txt").write_text("a b 5\nb a 5\nb c 1\nc b 1\nc d 5\nd c 5\n")
    status, printed = run("--edges", "links.txt", "--id", "name", "--method", "harmonic", *directed)
    written = pd.read_csv("in.labeled.csv")
    assert (status, "warning: No label reaches 1 of 5" in printed) == (0, True)
    assert written["predicted"][:4].tolist() == list("xxyy")
    assert written["unreached"].tolist() == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("names", "flags", "classes"),
    [
        (["Cat", "cat", "dog", ""], ["--label-case", "merge"], 2),
        (["Cat", "cat", "dog", ""], ["--label-case", "keep"], 3),
        (["cat.", "cat", "dog", ""], ["--label-case", "merge"], 2),
        (["1.1", "1.10", "2", ""], ["--label-case", "keep"], 3),
        (["-1", "1", "2", ""], ["--unlabeled", "none"], 3),
        (["0", "1", "1.0", "-1"], ["--unlabeled=-1"], 2),
    ],
)
def test_an_ambiguity_names_the_flag_that_settles_it(run, table, names, flags, classes):
    table.assign(label=np.array(names)[Y]).to_csv("in.csv", index=False)
    status, printed = run()
    assert (status, " ".join(flags) in printed) == (2, True)
    assert f"9 labelled, {classes} classes" in run(*flags)[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "lable"], "Did you mean 'label'"),
        (["--target", "x"], "does not hold classes"),
        (["-o", "./in.csv"], "overwrite the input"),
        (["-o", "nowhere/out.csv"], "folder"),
        (["--edges", "missing.txt"], "does not exist"),
        (["--directed"], "--directed needs --edges"),
        (["--numeric", "--label-case", "keep"], "--label-case needs classes"),
        (["--coverage", "0"], "--coverage must be"),
        (["--neighbors", "0"], "--neighbors"),
        (["--encoding", "klingon"], "klingon"),
    ],
)
def test_mistakes_get_a_message_and_write_nothing(run, table, tmp_path, flags, message):
    table.to_csv("in.csv", index=False)
    status, printed = run(*flags)
    assert (status, message in printed) == (2, True), printed
    assert [file.name for file in tmp_path.iterdir()] == ["in.csv"]


def test_a_typo_among_numbers_is_not_taken_for_a_category(run, table):
    table.assign(y=["oops", *table["y"][1:]]).to_csv("in.csv", index=False)
    assert "line 2 has 'oops'" in run()[1]
    assert run("--na", "oops")[0] == 0


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cvxprop", "label", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "examples:" in done.stdout
    assert "numpy" not in done.stderr


@pytest.mark.parametrize("verb", ["label", "verify"])
def test_nodes_that_the_table_lacks_join_the_graph(run, tmp_path, verb):
    (tmp_path / "in.csv").write_text("name,label\na,x\nb,\nc,\nd,y\n")
    (tmp_path / "links.txt").write_text("a far\nfar c\nd near\nnear b\n")
    flags = ["--edges", "links.txt", "--method", "harmonic", *["--details"] * (verb == "label")]
    status, printed = run(*flags, verb=verb)
    assert (status, "2 node(s) of links.txt are not in the table" in printed) == (0, True), printed
    if verb == "label":
        assert pd.read_csv("in.labeled.csv")["predicted"].tolist() == list("xyxy")
        assert "--id names" in run("--edges", "links.txt", "--id", "label")[1]


def test_a_matrix_as_the_edges_of_amounts(run, tmp_path):
    (tmp_path / "in.csv").write_text("id,label\n4,9\n1,3\n2,\n")
    lines = ["%%MatrixMarket matrix coordinate pattern symmetric", "4 4 3", "2 1", "3 2", "4 3"]
    (tmp_path / "path.mtx").write_text("\n".join(lines))
    assert run("--edges", "path.mtx", "--numeric")[0] == 0
    assert pd.read_csv("in.labeled.csv")["predicted"].tolist() == [9, 3, 5]


def test_numbers_from_text_are_numbers_in_a_workbook(run, table):
    codes = [f"{i:04}" for i in range(90)]
    table.assign(zip=codes, label=np.array(["1", "2", "3", ""])[Y]).to_csv(
        "in.csv", sep=";", decimal=",", index=False
    )
    assert run("-o", "out.xlsx")[0] == 0
    first = pd.read_excel("out.xlsx", dtype=object).iloc[0]
    assert first[["id", "x", "zip", "predicted"]].tolist() == [
        100,
        table["x"][0],
        "0000",
        TRUTH[0] + 1,
    ]


def test_a_rerun_leaves_out_only_what_it_added(run, table):
    table.assign(confidence=X[:, 0], label=np.where(Y < 0, np.nan, X[:, 1])).to_csv("in.csv")
    run("--numeric")
    printed = " ".join(run("--numeric", file="in.labeled.csv")[1].split())
    assert "confidence number, standardised predicted left out" in printed


def test_declared_categories_are_no_quantity(run, tmp_path):
    rows = "".join(f"{1 + i % 3},{'?' if i > 5 else 1 + i % 3}\n" for i in range(30))
    head = "@relation r\n@attribute z {1,2,3}\n@attribute label {1,2,3}\n@data\n"
    (tmp_path / "in.arff").write_text(head + rows)
    assert "3 categories" in run("--neighbors", "5", file="in.arff")[1]
    assert pd.read_csv("in.labeled.csv", dtype=str)["predicted"].tolist() == list("123" * 10)


def test_networkx_names_its_nodes_by_their_labels(run, tmp_path):
    nx.write_gml(nx.path_graph([5, 1, 2, 0, 3, 4]), "g.gml")
    (tmp_path / "in.csv").write_text("id,label\n0,\n1,\n2,\n3,\n4,b\n5,a\n")
    run("--edges", "g.gml", "--method", "harmonic")
    assert "".join(pd.read_csv("in.labeled.csv")["predicted"]) == "baabba"


@pytest.mark.parametrize("codes", [["+49", "+33"], ["12E3", "7"], ["1.1", "1.10"], ["--1", "2"]])
def test_codes_stay_text_in_a_workbook(run, table, codes):
    table.assign(code=codes * 45).to_csv("in.csv", index=False)
    run("-o", "out.xlsx")
    assert pd.read_excel("out.xlsx", dtype=object)["code"][:2].tolist() == codes


def test_an_earlier_runs_columns_are_left_out_wherever_they_were_moved(run, table):
    table.to_csv("in.csv", index=False)
    run()
    pd.read_csv("in.labeled.csv").iloc[:, ::-1].to_csv("moved.csv", index=False)
    assert run(file="moved.csv")[1].count("from an earlier run") == 3


def test_learned_scales_find_the_column_that_matters(run):
    points = np.random.default_rng(0).normal(size=(120, 6))
    truth = np.where(points[:, 2] > 0, "high", "low")
    given = np.where(np.arange(120) < 40, truth, "")
    pd.DataFrame(points).add_prefix("f").assign(label=given).to_csv("in.csv", index=False)
    assert "learned distances: f2 " in " ".join(run("--learn-scales")[1].split())
    assert np.mean(pd.read_csv("in.labeled.csv")["predicted"] == truth) > 0.93
    assert run("--learn-scales", "--numeric")[0] == 2


def test_coverage_writes_each_rows_set_and_a_rerun_leaves_it_out(run, table):
    table.assign(label=np.where(np.arange(90) % 2, NAMES[TRUTH], "")).to_csv("in.csv", index=False)
    assert "sets at 0.9 coverage" in run("--coverage", "0.9")[1]
    first = pd.read_csv("in.labeled.csv", keep_default_na=False)
    sets = first["plausible"].str.split(" | ", regex=False)
    assert np.mean([name in each for name, each in zip(NAMES[TRUTH], sets, strict=True)]) > 0.85
    assert "plausible left out" in " ".join(run(file="in.labeled.csv")[1].split())
    assert run("--coverage", "90")[0] == 2
