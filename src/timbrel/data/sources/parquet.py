"""Parquet files, as the Hugging Face hub stores audio datasets."""

import json
from collections.abc import Iterator
from pathlib import Path

from timbrel.data.sources.rows import Row, column_name
from timbrel.errors import TimbrelError
from timbrel.extras import require

_ROWS_AT_ONCE = 16


def read_parquet(path: Path) -> Iterator[Row]:
    arrow = require("pyarrow", "data", f"Reading {path}")
    parquet = require("pyarrow.parquet", "data", f"Reading {path}")
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            labels = _class_labels(file.schema_arrow.metadata or {})
            batches = file.iter_batches(_ROWS_AT_ONCE, use_threads=False)
            records = (record for batch in batches for record in batch.to_pylist())
            for number, record in enumerate(records, 1):
                for column, names in labels.items():
                    record[column] = names.get(record.get(column))
                values = {column_name(column): value for column, value in record.items()}
                yield Row(f"{path}, row {number}", values)
    except (arrow.ArrowException, OSError) as error:
        raise TimbrelError(
            f"{path} cannot be read as Parquet ({error}). Copy or download it again."
        ) from None


def _class_labels(metadata: dict[bytes, bytes]) -> dict[str, dict[object, str]]:
    """The names behind columns of numbers, such as an emotion stored as 0 to 5."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    return {
        column: dict(enumerate(feature["names"]))
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }
