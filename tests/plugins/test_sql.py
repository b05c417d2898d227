import asyncio
import itertools
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest

from askworld.core.errors import ConfigError, PollError, RequestError
from askworld.core.question import Proposal
from askworld.core.resource import Request
from tests.servers import DECLARED, declare, free_port

PASSWORD = "s3cr@t/:#?%"
AWKWARD = "x'; DROP TABLE facts; -- :predicate %s ? \\ 東京"
SETUP = f"""
CREATE TABLE facts (id INTEGER, name TEXT, category TEXT, confidence NUMERIC, state TEXT);
INSERT INTO facts VALUES
    (1, 'Paris', 'city', 0.75, 'Checked'), (2, 'Paris', 'hero', 0.25, NULL),
    (3, '{AWKWARD.replace("'", "''")}', 'city', 0.5, NULL);
"""
COUNTING = "WITH RECURSIVE n(i) AS (SELECT length(:instance) UNION ALL SELECT i + 1 FROM n) SELECT"


@pytest.fixture(scope="module")
def postgres():
    """The port of a throwaway PostgreSQL cluster."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        run("initdb", "--username=asker", "--pwfile=password", "--auth=scram-sha-256", "-EUTF8", "--no-locale", "-N")
        run("pg_ctl", "start", "--log=log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            with administer(port) as connection:
                connection.execute(SETUP + "CREATE SEQUENCE counter;")
            yield port
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


def administer(port):
    return psycopg.connect(host="127.0.0.1", port=port, user="asker", password=PASSWORD, dbname="postgres")


@pytest.fixture
def in_sqlite(tmp_path):
    with closing(sqlite3.connect(tmp_path / "my #1 facts?.db")) as connection:
        connection.executescript(SETUP)
    return 'path = "my #1 facts?.db"'


@pytest.fixture
def in_postgres(postgres, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    return f'url = "postgresql://asker:${{DB_PASSWORD}}@127.0.0.1:{postgres}/postgres"'


@pytest.fixture(params=["in_sqlite", "in_postgres"])
def sql(request, connect):
    location = request.getfixturevalue(request.param)

    async def start(query, settings=""):
        return await connect("sql", f"{location}\nquery = {json.dumps(query)}\n{settings}")

    return start


@pytest.mark.parametrize(
    ("query", "settings", "opinion"),
    [
        ("SELECT confidence FROM facts WHERE name = :instance AND category = :predicate;", "", 0.75),
        ("SELECT confidence FROM facts WHERE name = :instance AND category = 'river'", "", None),
        ("SELECT 1 FROM facts WHERE name = :instance -- it's :unused", "", 1),
        ("SELECT count(*) > 1 FROM facts WHERE name LIKE :instance || '%' AND category <> 'a :b --'", "", 1),
        ("SELECT confidence FROM facts WHERE name = :instance ORDER BY id DESC LIMIT 1", "", 0.25),
        ('SELECT "f"."id" AS "a ""b"":c" FROM "facts" f WHERE "name" = :instance AND id = 2', "", 2),
        ("SELECT state FROM facts WHERE id = :number", "values = {checked = 2}", 2),
        ("SELECT id, state FROM facts WHERE name = :instance AND id = 2", "", {"id": 2, "state": None}),
        (
            "SELECT category AS predicate, confidence FROM facts WHERE name = :instance",
            'scope = "instance"',
            {"city": 0.75, "hero": 0.25},
        ),
    ],
)
async def test_rows_become_opinions(sql, query, settings, opinion):
    assert await (await sql(query, settings))(number="1") == opinion


async def test_a_value_matches_only_itself(sql):
    poll = await sql("SELECT id FROM facts WHERE name = :instance AND category = :predicate")
    assert [await poll(text) for text in (AWKWARD, "x' OR '1'='1", "%", "Paris")] == [3, None, None, 1]
    with pytest.raises(RequestError, match="NUL"):
        await poll("Paris\0")


async def test_threads_share_a_bounded_pool(sql):
    source = (await sql("SELECT length(:instance)", "max_concurrency = 2")).resource.source
    polls = [asyncio.to_thread(source.poll, Request("city", "x" * size)) for size in range(30)]
    assert await asyncio.gather(*polls) == list(range(30))


@pytest.mark.parametrize(
    ("query", "settings", "problem"),
    [
        ("SELECT confidence FROM facts WHERE name = :instance", "", "rows that disagree"),
        ("SELECT confidence FROM facts WHERE name = :instance", 'scope = "instance"', "column named 'predicate'"),
        ("SELECT 1 WHERE :domain = ''", "", "no field 'domain'"),
        (f"{COUNTING} 1 FROM n", "", "more than 1,000 rows"),
        (f"{COUNTING} max(i) FROM n", "timeout = 0.05", r"no result in 0\.05 s"),
    ],
)
async def test_a_query_that_gives_no_score_fails(sql, query, settings, problem):
    with pytest.raises(PollError, match=problem):
        await (await sql(query, settings))()


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM facts WHERE name = :instance RETURNING 1",
        "SELECT :instance; DELETE FROM facts",
        "WITH one AS (SELECT 1) DELETE FROM facts WHERE name = :instance RETURNING 1",
        "WITH gone AS (DELETE FROM facts WHERE name = :instance RETURNING 1) SELECT count(*) FROM gone",
        "SELECT nextval('counter') WHERE :instance <> ''",
    ],
)
async def test_nothing_is_ever_written(sql, query):
    with pytest.raises((ConfigError, PollError)):
        await (await sql(query))()
    assert await (await sql("SELECT count(*) FROM facts WHERE name = :instance"))() == 2


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("in_sqlite", "json(:instance)"),
        ("in_postgres", ":instance::int"),
        ("in_postgres", "7 * numnode(to_tsquery(:instance))"),
    ],
)
def test_a_value_that_the_database_cannot_use_is_a_refused_request(request, tmp_path, where, query):
    resource = declare(tmp_path, "sql", f'{request.getfixturevalue(where)}\nquery = "SELECT {query}"')
    asyncio.run(resource.source.start(resource))
    with pytest.raises(PollError) as caught:
        resource.source.poll(Request("city", "Buenos Aires"))
    assert (caught.value.refused_request, caught.value.retry) == (True, False)
    assert resource.source.poll(Request("city", "7")) == 7
    asyncio.run(resource.source.stop())


@pytest.fixture(params=itertools.product(["transaction", "session"], ["refuses", "drops"]), ids="-".join)
def pgbouncer(request, postgres):
    """The port of a PgBouncer in that pool mode, which refuses or drops start-up options."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer is not installed")
    (mode, options), port = request.param, free_port()
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "users").write_text(f'"asker" "{PASSWORD}"\n')
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = users\npool_mode = {mode}\nserver_round_robin = 1\n"
            f"default_pool_size = {2 if mode == 'transaction' else 8}\n"
            f"ignore_startup_parameters = {'options' if options == 'drops' else ''}\n"
        )
        if user:
            shutil.chown(folder, user)
        with subprocess.Popen([program, "-q", "pgbouncer.ini"], cwd=folder, user=user) as process:
            try:
                for _ in range(200):
                    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.05)
                yield port
            finally:
                process.kill()


async def test_postgres_stays_guarded_behind_pgbouncer(connect, pgbouncer, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", PASSWORD)
    url = f"postgresql://asker:${{DB_PASSWORD}}@127.0.0.1:{pgbouncer}/postgres"
    queries = {"write": "SELECT nextval(:instance)", "slow": f"{COUNTING} max(i) FROM n", "read": "SELECT :instance"}
    settings = "".join(f'query.{name} = "{query}"\n' for name, query in queries.items())
    poll = await connect("sql", f'url = "{url}"\ntimeout = 0.5\nmax_concurrency = 6\n{settings}')
    with ThreadPoolExecutor(6) as threads:
        for predicate, problem in [("write", "read-only"), ("slow", "no result in")] * 2:
            with pytest.raises(PollError, match=problem):
                await poll("counter", predicate)
            # Often enough for psycopg to prepare the statement, if it were allowed to.
            requests = [Request("read", str(number)) for number in range(100)]
            assert list(threads.map(poll.resource.source.poll, requests)) == list(range(100))
    with administer(pgbouncer) as other:  # the guards must not stay on a server connection that others share
        shown = [other.execute(f"SHOW {name}").fetchone()[0] for name in ("transaction_read_only", "statement_timeout")]
    assert shown == ["off", "0"]


async def test_postgres_casts_and_reconnects(connect, in_postgres, postgres):
    poll = await connect("sql", f'{in_postgres}\nquery = "SELECT :instance::int + 1"')
    assert await poll("41") == 42
    with administer(postgres) as connection:
        others = "FROM pg_stat_activity WHERE usename = 'asker' AND pid <> pg_backend_pid()"
        connection.execute(f"SELECT pg_terminate_backend(pid, 10000) {others}")
    with pytest.raises(PollError) as caught:
        await poll("41")
    assert caught.value.retry
    assert await poll("1") == 2


@pytest.mark.parametrize("running", [True, False])
async def test_a_failed_login_fails_the_poll_and_keeps_the_password(connect, postgres, monkeypatch, running):
    monkeypatch.setenv("DATABASE_URL", f"postgres://asker:hunter2@127.0.0.1:{postgres if running else free_port()}/x")
    poll = await connect("sql", 'url = "${DATABASE_URL}"\nquery = "SELECT :instance"')
    with pytest.raises(PollError, match="password authentication failed" if running else "refused") as caught:
        await poll()
    assert "hunter2" not in str([*traceback.format_exception(caught.value), poll.resource])
    assert caught.value.price == 0


async def test_a_sqlite_url_is_relative_to_the_config(connect, in_sqlite, tmp_path):
    (tmp_path / "my #1 facts?.db").rename(tmp_path / "facts.db")
    poll = await connect("sql", 'url = "sqlite:///facts.db"\nquery.city = "SELECT 7 FROM facts WHERE name = :instance"')
    assert (await poll(), poll.resource.predicates) == (7, ["city"])


@pytest.mark.parametrize(
    ("location", "query", "problem"),
    [
        ("", "SELECT :instance", "either key 'path'"),
        ('path = "missing.db"', "SELECT :instance", "no SQLite database at"),
        ('path = "askworld.toml"', "SELECT :instance FROM facts", "not a database"),
        ('url = "hunter2"', "SELECT :instance", "key 'url' is not like"),
        ('url = "postgresql://u:x@hunter2@localhost/db"', "SELECT :instance", "as %40"),
        ('url = "nosuch://u:hunter2@localhost/db"', "SELECT :instance", "no database called 'nosuch'"),
        ('url = "mssql+pymssql://localhost/db"', "SELECT :instance", "driver 'pymssql' is not installed"),
        (None, 'SELECT 1 FROM facts WHERE \\"nmae\\" = :instance', "no such column: nmae"),
        (None, "SELECT 1 FROM fatcs WHERE name = :instance", "no such table: fatcs"),
        (None, "SELECT 1 FROM facts WHERE name LIKE '%:instance%'", "outside quotes"),
        (None, "SELECT 1 FROM facts WHERE name = '{instance}'", "use :instance or a field"),
    ],
)
async def test_settings_that_cannot_work(connect, in_sqlite, tmp_path, location, query, problem):
    with pytest.raises(ConfigError, match=problem) as caught:
        await connect("sql", f'{in_sqlite if location is None else location}\nquery = "{query}"')
    assert "hunter2" not in str(caught.value)
    assert not (tmp_path / "missing.db").exists()


def test_the_fingerprint_follows_the_query(tmp_path):
    def fingerprint(location, query):
        return declare(tmp_path, "sql", f'{location}\nquery = "{query}"').terms().fingerprint

    assert fingerprint('path = "a"', "1") == fingerprint('url = "b"', "1") != fingerprint('path = "a"', "2")


CATEGORIES = [Proposal("city", 0.75), Proposal("hero", 0.25)]


@pytest.mark.parametrize(
    ("query", "settings", "opinion"),
    [
        ("SELECT confidence, category FROM facts WHERE name = :instance ORDER BY id", "", CATEGORIES),
        ("SELECT state FROM facts WHERE name = :instance", "", [Proposal("Checked")]),
        ("SELECT id FROM facts WHERE name = :instance AND id = 2", "", [Proposal("2")]),
        ("SELECT state FROM facts WHERE name = :instance AND id = 2", "", None),
        (
            "SELECT 'ceo' AS predicate, category, confidence FROM facts WHERE name = :instance ORDER BY id",
            'scope = "instance"',
            {"ceo": CATEGORIES},
        ),
        (
            "SELECT category AS ceo, confidence AS city, state FROM facts WHERE name = :instance AND id = 1",
            'scope = "instance"\ncategories = ["state"]',
            {"ceo": [Proposal("city")], "city": 0.75, "state": [Proposal("Checked")]},
        ),
    ],
)
async def test_rows_propose_values(sql, query, settings, opinion):
    assert await (await sql(query, settings + DECLARED))("Paris", "ceo") == opinion


async def test_a_value_comes_from_one_column(sql):
    with pytest.raises(PollError, match="one named 'confidence'"):
        await (await sql("SELECT id, state FROM facts WHERE name = :instance", DECLARED))("Paris", "ceo")
