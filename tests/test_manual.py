"""The code in the README, the docs and the examples runs, and says what they say."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_and_its_code_runs(page, tmp_path):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    if blocks := CODE.findall(text):
        command = [sys.executable, "-c", "\n".join(blocks)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("file", sorted((ROOT / "examples").glob("*.ipynb")), ids=lambda f: f.name)
def test_a_notebook_is_stored_with_its_output_and_runs(file, tmp_path):
    notebook = nbformat.read(file, 4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    if "torch" in file.name:
        pytest.importorskip("torch")
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()


def test_the_recommendation_example(tmp_path):
    films = [f"{i},Film {i},{'Drama' if i % 2 else 'Comedy|War'}" for i in range(30)]
    rated = [f"{u},{i},{1 + (u + i) % 2 * 4},0" for u in range(1, 9) for i in range(u, u + 15)]
    (tmp_path / "movies.csv").write_text("\n".join(["movieId,title,genres", *films]))
    (tmp_path / "ratings.csv").write_text("\n".join(["userId,movieId,rating,timestamp", *rated]))
    command = [sys.executable, ROOT / "examples" / "recommend.py", tmp_path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    titles = [int(number) for number in re.findall(r"Film (\d+)", printed)]
    assert len(titles) == 10
    assert not set(titles) & set(range(1, 16))
