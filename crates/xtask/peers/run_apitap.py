"""Loads a table with apitap. Arguments: SOURCE_URL TARGET_URL TABLE CURSOR_COLUMN."""

import sys

import apitap


def load(source: str, target: str, table: str, cursor: str) -> None:
    # Only this mode gives the new table its primary key.
    apitap.transfer(source, target, table, mode="merge", cursor=cursor)


if __name__ == "__main__":
    load(*sys.argv[1:])
