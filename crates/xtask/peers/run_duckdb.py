"""Runs DuckDB. Arguments: load|merge SOURCE_URL TARGET_URL CURSOR_COLUMN TABLE...

The target's tables must exist. A merge puts the rows with new stamps in the target's table
`stage`, and has the target run the statement in the variable UPSERT, unless that is empty.
"""

import os
import sys
from importlib.resources import files

import duckdb

Connection = duckdb.DuckDBPyConnection


def attach(connection: Connection, url: str, alias: str) -> str:
    engine = url.partition(":")[0]
    extension = f"{engine}_scanner"
    # From its package on PyPI, so that the timed run downloads nothing.
    builds = files(f"duckdb_extension_{extension}") / "extensions"
    connection.load_extension(
        str(builds / f"v{duckdb.__version__}" / f"{extension}.duckdb_extension")
    )
    connection.execute(f"ATTACH '{url.removeprefix('sqlite:')}' AS {alias} (TYPE {engine})")
    return engine


def merge(connection: Connection, engines: list[str], cursor: str, table: str) -> None:
    source, target = engines
    latest = f"{target}_query('target', 'SELECT MAX({cursor}) AS latest FROM {table}')"
    [(since,)] = connection.execute(f"SELECT latest::TIMESTAMP::TEXT FROM {latest}").fetchall()
    newer = f"{source}_query('source', $$SELECT * FROM {table} WHERE {cursor} > '{since}'$$)"
    [(count,)] = connection.execute(f"CREATE OR REPLACE TABLE changed AS FROM {newer}").fetchall()
    upsert = os.environ["UPSERT"]
    if count or not upsert:
        connection.execute(f"CALL {target}_execute('target', 'TRUNCATE stage')")
        connection.execute("INSERT INTO target.stage FROM changed")
    if count and upsert:
        connection.execute(f"CALL {target}_execute('target', $${upsert}$$)")


def run(action: str, source: str, target: str, cursor: str, *tables: str) -> None:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        engines = [attach(connection, source, "source"), attach(connection, target, "target")]
        for table in tables:
            if action == "load":
                connection.execute(f"INSERT INTO target.{table} FROM source.{table}")
            else:
                merge(connection, engines, cursor, table)


if __name__ == "__main__":
    run(*sys.argv[1:])
