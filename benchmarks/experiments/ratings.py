"""Ranking films for users who have given 5, 10 or 20 ratings, with 200 training users."""

from collections import defaultdict

import numpy as np

from benchmarks import data
from benchmarks.measure import show
from cvxprop import baselines
from cvxprop.estimators import RelationRecommender
from cvxprop.evaluation import average_precision_at

GIVEN = (5, 10, 20)
THESIS = {  # its table 3.1
    "relation, the thesis's set-up": (0.567, 0.569, 0.571),
    "ItemPropagation": (0.434, 0.446, 0.462),
    "FlexibleMixture": (0.489, 0.497, 0.517),
    "PersonalityDiagnosis": (0.470, 0.485, 0.528),
    "Pearson": (0.321, 0.358, 0.433),
    "AspectModel": (0.449, 0.465, 0.515),
}


def trial(table, genres, given, seed):
    """Each method's mean precision, sorted and as the thesis prints it, over the test users."""
    table = table.sample(frac=1, random_state=seed)
    training = np.random.default_rng(seed).choice(table["user"].unique(), 200, replace=False)
    shown = table["user"].isin(training) | (table.groupby("user").cumcount() < given)
    train, test = table[shown], table[~shown].groupby("user").filter(lambda rows: len(rows) >= 20)
    models = {
        "relation, the thesis's set-up": RelationRecommender(setup="thesis").fit(
            train, genres, training
        ),
        "relation, on residuals": RelationRecommender().fit(train, genres),
    }
    models |= {
        name: getattr(baselines, name)().fit(train) for name in [*list(THESIS)[1:], "Biases"]
    }
    scores = {name: model.predict(test) for name, model in models.items()}
    users, truth = test.groupby("user").indices.values(), test["rating"].to_numpy()
    for name, predicted in (scores | {"random order": np.zeros(len(test))}).items():
        modes = (False, True)
        each = [
            [average_precision_at(truth[u], predicted[u], as_printed=p) for p in modes]
            for u in users
        ]
        yield name, np.mean(each, axis=0)


if __name__ == "__main__":
    options = data.arguments(__doc__, trials=3)
    table, genres = data.movielens(options.data)
    rows = defaultdict(dict)
    for position, given in enumerate(GIVEN):
        trials = [dict(trial(table, genres, given, seed)) for seed in range(options.trials)]
        for name in trials[0]:
            precision, as_printed = np.mean([found[name] for found in trials], axis=0)
            theirs = f" ({THESIS[name][position]:.3f})" if name in THESIS else ""
            rows[name][f"given {given}"] = f"{precision:.3f}{theirs}"
            rows[name].setdefault("as printed, given 5", f"{as_printed:.3f}")
    show("Average precision at 20", [{"method": name} | cells for name, cells in rows.items()])
