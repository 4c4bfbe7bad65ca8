"""What a notebook shows."""

import cvxpy as cp
import pytest
from bs4 import BeautifulSoup

import cvxprop as cx
from tests.cases import CASES, ends, path


def shown(value):
    return BeautifulSoup(value._repr_html_(), "html.parser")


@pytest.mark.parametrize("name", CASES)
def test_every_problem_shows_its_objective(name):
    text = shown(CASES[name].make()).text
    assert "minimise" in text or "maximise" in text


def test_a_formula_has_the_users_own_loss_and_terms():
    problem = cx.Propagation(path(5), ends(5), edge_loss=lambda d: cp.huber(d, 0.1))
    page = shown(problem.with_terms(lambda F: 2 * cp.norm1(F), lambda F: [F[0] <= 1]))
    assert [part.text for part in page.find_all("sub")][:2] == ["e", "e"]
    for part in ("edge_loss(d) = huber(d, 0.1)", "penalty  2 * norm1(x)", "to  x[0] <= 1"):
        assert part in page.text


def test_a_subclass_shows_its_own_statement_and_its_names_stay_text():
    class Mine(cx.Harmonic):
        def formulate(self):
            weight = cp.Parameter(name="<script>", value=1.0, nonneg=True)
            return cp.Problem(cp.Minimize(weight * cp.norm1(cp.Variable((5, 2), name="x"))))

    page = shown(Mine(path(5), ends(5)))
    assert ("minimise  <script> * norm1(x)" in page.text, page.script, page.sub) == (
        True,
        None,
        None,
    )


def test_a_report_leads_with_its_verdict_and_then_its_diagnosis():
    problem = cx.Harmonic(path(5), ends(5))
    right, wrong = cx.verify(problem), cx.verify(problem, 2 * problem.solve().x)
    good, bad = shown(right), shown(wrong)
    assert (good.text[:6], bad.text[:6]) == ("✓ pass", "✗ fail")
    assert good.span["style"] != bad.span["style"]
    assert bad.table.find_previous_siblings("p")[-1].text == wrong.rows[0].note.splitlines()[0]
