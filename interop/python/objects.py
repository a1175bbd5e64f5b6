"""Prints the records of a folder's JSON, Avro and Parquet files as lines of JSON."""

import json
import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import fastavro
import pyarrow.parquet


def plain(value: object) -> float | int:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, datetime) and value.tzinfo is not None:
        return round(value.timestamp() * 1000)
    raise TypeError(f"unexpected {value!r}")


def records(path: Path) -> list[Any]:
    if path.suffix == ".parquet":
        return list(pyarrow.parquet.read_table(path).to_pylist(maps_as_pydicts="strict"))
    with path.open("rb") as file:
        return list(fastavro.reader(file)) if path.suffix == ".avro" else [json.loads(it) for it in file]


if __name__ == "__main__":
    for each in Path(sys.argv[1]).iterdir():
        for record in records(each):
            print(json.dumps(record, default=plain))
