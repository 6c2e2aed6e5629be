"""Runs apitap. Arguments: load|merge SOURCE_URL TARGET_URL CURSOR_COLUMN TABLE..."""

import sys

import apitap


def run(_action: str, source: str, target: str, cursor: str, *tables: str) -> None:
    # Only a merge gives a new table its primary key, and only PostgreSQL can be its target.
    if target.startswith("postgres"):
        apitap.transfer(source, target, tables=list(tables), mode="merge", cursor=cursor)
    else:
        apitap.transfer(source, target, tables=list(tables))


if __name__ == "__main__":
    run(*sys.argv[1:])
