"""The ways in which users save an object. A file's suffix names the way."""

import pickle

import cloudpickle
import joblib


def dump(value, file):
    if file.suffix == ".joblib":
        joblib.dump(value, file)
    else:
        file.write_bytes({".pickle": pickle, ".cloudpickle": cloudpickle}[file.suffix].dumps(value))


def load(file):
    return joblib.load(file) if file.suffix == ".joblib" else pickle.loads(file.read_bytes())
