"""Print ten films for one user of a MovieLens folder, such as ml-latest-small.

The data is from GroupLens (Harper and Konstan): https://grouplens.org/datasets/movielens/
"""

import argparse
from pathlib import Path

import cvxprop as cx

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="holds ratings.csv and movies.csv")
parser.add_argument("--user", type=int, default=1)
options = parser.parse_args()

try:
    ratings = cx.io.read_ratings(options.folder / "ratings.csv")
    films = cx.io.read_table(options.folder / "movies.csv").set_index("movieId")
except cx.InputError as error:
    parser.error(str(error))
if options.user not in set(ratings["user"]):
    parser.error(f"user {options.user} has no ratings.")

model = cx.estimators.RelationRecommender().fit(ratings, films["genres"].str.get_dummies("|"))
print(f"For user {options.user}:")
for item, rating in model.recommend(options.user, 10).itertuples(index=False):
    print(f"  {rating:.1f}  {films.loc[item, 'title']}")
