name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal --component clippy,rustfmt
      - uses: Swatinem/rust-cache@v2
      # MySQL and PostgreSQL come from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  # `check` has only the stand-in for SQL Server.
  sql-server:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      ROWTIDE_TEST_MSSQL_URL: mssql://sa:Rowtide-1@127.0.0.1:11433?TrustServerCertificate=true
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal
      - uses: Swatinem/rust-cache@v2
      - uses: mamba-org/setup-micromamba@v2
      - run: docker compose --file docker/compose.yaml up --detach --wait mssql
      - run: cargo xtask test -- mssql
