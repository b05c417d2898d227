"""Database engines that cannot write, and whose queries stop at a timeout."""

import math
import re
import sqlite3
import time
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import URL, Connection, Engine

from askworld.core.errors import ConfigError

CONNECTIONS = 8
REFUSED_OPTIONS = re.compile(r"start-?up (parameter|option)|\boptions\b", re.IGNORECASE)
GUARDS_HOLD = (
    "SELECT count(*) FROM pg_settings"
    " WHERE name IN ('default_transaction_read_only', 'statement_timeout') AND source = 'client'"
)


def open_engine(url: URL, timeout: float, connections: int) -> Engine:
    """An engine that connects on first use, so that a database which is down fails polls and nothing else."""
    pool = {"pool_size": connections, "max_overflow": 0, "pool_timeout": timeout, "hide_parameters": True}
    backend = url.get_backend_name()
    try:
        if backend == "sqlite":
            return _sqlite(Path(url.database or ""), timeout, pool)
        if backend in ("postgres", "postgresql"):
            return _postgres(url, timeout, pool)
        # Elsewhere the query is only ever a subquery, and its transaction is rolled back.
        return sqlalchemy.create_engine(url, **pool)
    except sqlalchemy.exc.NoSuchModuleError:
        raise ConfigError(f"key 'url': SQLAlchemy knows no database called {url.drivername!r}") from None
    except ImportError as error:
        fix = "; run `pip install 'askworld[postgres]'`" if error.name == "psycopg" else ""
        raise ConfigError(f"key 'url': the database driver {error.name!r} is not installed{fix}") from None


def _sqlite(path: Path, timeout: float, pool: dict[str, Any]) -> Engine:
    if not path.is_file():
        raise ConfigError(f"there is no SQLite database at {path}")
    uri = f"{path.resolve().as_uri()}?mode=ro"
    engine = sqlalchemy.create_engine(
        "sqlite://",
        creator=lambda: sqlite3.connect(uri, timeout, uri=True, check_same_thread=False),
        poolclass=sqlalchemy.QueuePool,
        **pool,
    )

    @sqlalchemy.event.listens_for(engine, "engine_connect")
    def set_timeout(connection: Connection) -> None:
        end = time.monotonic() + timeout
        connection.connection.set_progress_handler(lambda: time.monotonic() > end, 100_000)

    return engine


def _postgres(url: URL, timeout: float, pool: dict[str, Any]) -> Engine:
    if "+" not in url.drivername:
        url = url.set(drivername="postgresql+psycopg")
    milliseconds = math.ceil(timeout * 1000)
    url = url.update_query_dict({"connect_timeout": str(math.ceil(timeout)), **url.query})
    # Behind a pooler, the next transaction may run on a server that never saw the statement prepared.
    unprepared = {"prepare_threshold": None} if url.get_driver_name() == "psycopg" else {}
    engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT", connect_args=unprepared, **pool)
    takes_options = True

    @sqlalchemy.event.listens_for(engine, "do_connect")
    def connect(dialect: Any, _: object, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Set the guards once for each connection, which leaves a poll one round trip. A pooler may refuse that."""
        nonlocal takes_options
        if takes_options:
            ours = f"-c default_transaction_read_only=on -c statement_timeout={milliseconds}"
            try:
                return dialect.connect(*arguments, **keywords | {"options": f"{keywords.get('options', '')} {ours}"})
            except dialect.loaded_dbapi.Error as error:
                if not REFUSED_OPTIONS.search(str(error)):
                    raise
                takes_options = False
        return dialect.connect(*arguments, **keywords)

    @sqlalchemy.event.listens_for(engine, "engine_connect")
    def guard(connection: Connection) -> None:
        """A pooler may also drop the options without a word. Without them, each query gets a guarded transaction."""
        if "is_guarded" not in connection.info:
            connection.info["is_guarded"] = connection.exec_driver_sql(GUARDS_HOLD).scalar() == 2
        if not connection.info["is_guarded"]:
            connection.exec_driver_sql(f"BEGIN READ ONLY; SET LOCAL statement_timeout = {milliseconds}")

    return engine
