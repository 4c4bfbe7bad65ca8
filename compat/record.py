"""Run on a release's code: write what it offers, stores and answers to the current folder."""

import pickle
import sys
from pathlib import Path

import cvxprop as cx
from compat import answers, examples, flags, interface, programs, samples, storage, trials
from compat.releases import offered_by


def record(name, value):
    Path(f"{name}.record").write_bytes(pickle.dumps(value))


def record_sample(name, sample):
    made = sample.make()
    for form in sample.forms:
        storage.dump(made, Path(f"{name}.{form}"))
    point = made.solve().x if isinstance(made, cx.Problem) else None
    found = answers.collect(made, sample, point)
    record(name, {"point": point, "attributes": answers.attribute_names(made), "answers": found})
    return made


def main(commit, source):
    assert Path(cx.__file__).is_relative_to(source), f"{cx.__file__} is not the release"
    made = [record_sample(*each) for each in offered_by(commit, samples.SAMPLES).items()]
    unsampled = [
        name
        for name, value in interface.public_objects().items()
        if isinstance(value, type)
        and not issubclass(value, Exception)
        and not any(isinstance(each, value) for each in made)
    ]
    assert not unsampled, f"compat/samples.py has no instance of {unsampled}"
    record("interface", interface.describe(received={type(each) for each in made}))
    record("flags", flags.describe())
    record("docstrings", examples.docstrings())
    experiments = offered_by(commit, trials.EXPERIMENTS)
    record("trials", {name: trials.run(name, "trials") for name in experiments})
    for program in programs.PROGRAMS.values():
        if program.since == commit:  # only what worked in a release is promised
            program()
    Path("finished").touch()


if __name__ == "__main__":
    main(*sys.argv[1:])
