"""LEAD's speed, its steps on real data, and how often alternation finds the global optimum.

Its accuracy is in `experiments.lead_baselines`.
"""

import numpy as np

import cvxprop as cx
from benchmarks import data
from benchmarks.measure import race, show, timed
from cvxprop.estimators import LEADClassifier
from cvxprop.evaluation import hide_labels


def synthetic(n, labels=30, graphs=9, seed=0, **arguments):
    """Votes that run from good to useless."""
    generator = np.random.default_rng(seed)
    truth = np.arange(n) % 2
    signal = np.outer(2 * truth - 1, np.linspace(1, 0, graphs))
    votes = np.tanh(signal + generator.normal(size=(n, graphs)))
    y = np.where(np.arange(n) < labels, truth, -1)
    return lambda *solver: cx.LEAD(votes, y, baseline=None, **arguments).solve(*solver)


def speed(_):
    small = synthetic(15_000)
    times = race({"small": small, "large": synthetic(150_000)}, repeats=3)
    (fast, ours), (slow, theirs) = times["small"], timed(lambda: small("CLARABEL"))
    print(f"15,000 points: {fast:.2f} s, Clarabel {slow:.1f} s, {slow / fast:.0f} times as fast;")
    print(f"the objectives differ by {abs(theirs.objective / ours.objective - 1):.0e}")
    print(f"150,000 points take {times['large'][0] / fast:.1f} times as long")


def steps(folder):
    X, truth = data.ssl_book(folder, "Digit1")
    print(cx.verify(LEADClassifier().fit(X, hide_labels(truth, 10)).problem_))


def optimum(_):
    rows = []
    for c2 in (0.01, 0.1, 1.0):
        cases = [synthetic(20, 6, 3, seed, c2=c2) for seed in range(30)]
        excess = np.array([solve().objective / solve("SCIP").objective - 1 for solve in cases])
        found = f"{np.sum(excess < 1e-5)} of {len(cases)}"
        rows.append(
            {"c2": c2, "global optimum found": found, "worst excess": f"{excess.max():.1%}"}
        )
    show("Alternation against SCIP: 20 points, 6 labelled, 3 graphs", rows)


if __name__ == "__main__":
    data.run_parts(__doc__, speed, steps, optimum)
