"""Timing, memory and reporting for the benchmarks."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import pandas as pd


def timed(function):
    """The seconds of one call, and its result."""
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def race(contenders, repeats=5, patience=10.0):
    """Each contender's median time and result, in turns; a slow one stops after `patience` s."""
    runs, results = take_turns(contenders, repeats, patience)
    return {name: (median(runs[name]), results[name]) for name in contenders}


def ratios(slow, fast):
    """The median and the range of the ratios of runs that took turns."""
    each = [first / second for first, second in zip(slow, fast, strict=False)]
    return {"ratio": median(each), "range": f"{min(each):.3g} to {max(each):.3g}"}


def take_turns(contenders, repeats=5, patience=10.0):
    """Each contender's times and last result, taking turns; a slow one stops after `patience` s."""
    runs = {name: [] for name in contenders}
    results = {}
    for _ in range(repeats):
        for name, function in contenders.items():
            if sum(runs[name]) < patience:
                seconds, results[name] = timed(function)
                runs[name].append(seconds)
    return runs, results


def in_fresh_process(function, *arguments):
    """A call's result, and the peak memory in GB of a new process that makes it (Linux only)."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function, *arguments):
    result = function(*arguments)
    status = Path("/proc/self/status").read_text()
    return result, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def show(title, rows, digits=3):
    """Print rows, or a DataFrame, as a Markdown table."""
    frame = pd.DataFrame(rows)

    def cell(value):
        if not isinstance(value, float):
            return str(value)
        if value != value:
            return ""
        return f"{value:,.0f}" if abs(value) >= 10**digits else f"{value:.{digits}g}"

    lines = [list(map(str, frame.columns)), ["---"] * frame.shape[1]]
    lines += [list(map(cell, row)) for row in frame.itertuples(index=False)]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
