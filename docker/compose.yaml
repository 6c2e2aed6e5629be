# The servers that the tests need, on loopback. `cargo xtask test` starts those that it cannot
# install from packages, with ports and a password of its own. To use them by hand:
#
#   docker compose --file docker/compose.yaml up --detach --wait
#   export ROWTIDE_TEST_MYSQL_URL=mysql://root:rowtide@127.0.0.1:13306
#   export ROWTIDE_TEST_MARIADB_URL=mariadb://root:rowtide@127.0.0.1:13307
#   export ROWTIDE_TEST_POSTGRES_URL=postgres://postgres:rowtide@127.0.0.1:15432/postgres
#
# Microsoft's SQL Server starts only when it is named, since starting it accepts its licence. Without
# it, `cargo xtask test` uses the stand-in of tests/stand-in.
#
#   docker compose --file docker/compose.yaml up --detach --wait mssql
#   export ROWTIDE_TEST_MSSQL_URL='mssql://sa:Rowtide-1@127.0.0.1:11433?TrustServerCertificate=true'
#   unset ROWTIDE_TEST_MSSQL_STAND_IN
name: rowtide

# Each check goes over TCP, because an image first runs a set-up server that has only a socket.
x-health: &health
  interval: 1s
  timeout: 5s
  retries: 120

services:
  mysql:
    image: mysql:8.4
    command: [--max-connections=300]
    environment:
      MYSQL_ROOT_PASSWORD: ${ROWTIDE_PASSWORD:-rowtide}
    ports:
      - 127.0.0.1:${ROWTIDE_MYSQL_PORT:-13306}:3306
    healthcheck:
      <<: *health
      test: MYSQL_PWD="$$MYSQL_ROOT_PASSWORD" mysql --host=127.0.0.1 --user=root --execute='SELECT 1'

  mariadb:
    image: mariadb:10.11
    command: [--max-connections=300]
    environment:
      MARIADB_ROOT_PASSWORD: ${ROWTIDE_PASSWORD:-rowtide}
    ports:
      - 127.0.0.1:${ROWTIDE_MARIADB_PORT:-13307}:3306
    healthcheck:
      <<: *health
      test: MYSQL_PWD="$$MARIADB_ROOT_PASSWORD" mariadb --host=127.0.0.1 --user=root --execute='SELECT 1'

  postgres:
    image: postgres:18
    command: [--max_connections=300, --max_prepared_transactions=10]
    environment:
      POSTGRES_PASSWORD: ${ROWTIDE_PASSWORD:-rowtide}
    ports:
      - 127.0.0.1:${ROWTIDE_POSTGRES_PORT:-15432}:5432
    healthcheck:
      <<: *health
      test: pg_isready --host=127.0.0.1 --username=postgres

  mssql:
    image: mcr.microsoft.com/mssql/server:2022-latest
    platform: linux/amd64
    profiles: [mssql]
    environment:
      ACCEPT_EULA: "Y"
      # It insists on three kinds of character.
      MSSQL_SA_PASSWORD: ${ROWTIDE_MSSQL_PASSWORD:-Rowtide-1}
    ports:
      - 127.0.0.1:${ROWTIDE_MSSQL_PORT:-11433}:1433
    healthcheck:
      <<: *health
      test: /opt/mssql-tools18/bin/sqlcmd -C -b -S 127.0.0.1 -U sa -P "$$MSSQL_SA_PASSWORD" -Q 'SELECT 1'
