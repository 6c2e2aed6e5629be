# The servers that the tests need, on loopback. `cargo xtask test` starts those that it cannot
# install from packages, with ports and a password of its own. To use them by hand:
#
#   docker compose --file docker/compose.yaml up --detach --wait
#   export ROWTIDE_TEST_MYSQL_URL=mysql://root:rowtide@127.0.0.1:13306
#   export ROWTIDE_TEST_MARIADB_URL=mariadb://root:rowtide@127.0.0.1:13307
#   export ROWTIDE_TEST_POSTGRES_URL=postgres://postgres:rowtide@127.0.0.1:15432/postgres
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
