"""A process for each program, since a fast path once registered stays registered."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["compat.examples", "compat.programs"])  # import once, fork often


def run_alone(folder, function, *arguments):
    """Call the function in a new process that works in `folder`, and raise what it raises."""
    with ProcessPoolExecutor(1, _CONTEXT, os.chdir, (folder,)) as process:
        process.submit(function, *arguments).result()
