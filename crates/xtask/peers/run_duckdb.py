"""Fills an existing table with DuckDB. Arguments: SOURCE_URL TARGET_URL TABLE CURSOR_COLUMN."""

import sys
from importlib.resources import files

import duckdb


def attach(connection: duckdb.DuckDBPyConnection, url: str, alias: str) -> None:
    engine = url.partition(":")[0]
    extension = f"{engine}_scanner"
    # From its package on PyPI, so that the timed run downloads nothing.
    builds = files(f"duckdb_extension_{extension}") / "extensions"
    connection.load_extension(
        str(builds / f"v{duckdb.__version__}" / f"{extension}.duckdb_extension")
    )
    connection.execute(f"ATTACH '{url}' AS {alias} (TYPE {engine})")


def load(source: str, target: str, table: str, _cursor: str) -> None:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        attach(connection, source, "source")
        attach(connection, target, "target")
        connection.execute(f"INSERT INTO target.{table} SELECT * FROM source.{table}")


if __name__ == "__main__":
    load(*sys.argv[1:])
