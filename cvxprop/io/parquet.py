"""Parquet files, within the size limit."""

from pathlib import Path

import pandas as pd

from cvxprop.io.source import check_size, reading

PARQUET = (".parquet", ".pq")


def read_parquet(file: Path, max_megabytes: float) -> pd.DataFrame:
    """The table, with an index that has a name as columns."""
    from pyarrow import parquet

    with reading(file, "Parquet"):
        metadata = parquet.read_metadata(file)
        check_size(file, 4 * metadata.num_rows * metadata.num_columns, max_megabytes)
        frame = pd.read_parquet(file, dtype_backend="numpy_nullable")
        return frame.reset_index(drop=frame.index.names == [None])
