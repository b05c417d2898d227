from pathlib import Path
from typing import Any

import click

from askworld.cli.options import PATH, budget_options, config_option, total_spend_option


@click.command("serve")
@click.argument("model", type=PATH)
@config_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback, set ASKWORLD_TOKEN too.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 picks a free one.")
@click.option(
    "--max-queries", type=click.IntRange(1), metavar="N", default=256, show_default=True, help="Any more get a 503."
)
@budget_options
@total_spend_option
@click.option("--ledger", type=PATH, help="A file that carries the total spent over restarts.")
@click.option("--share", default=1.0, metavar="X", help="This process's part of each rate limit, such as 0.25.")
def command(
    model: Path,
    config: Path,
    host: str,
    port: int,
    max_queries: int,
    total_spend: float | None,
    ledger: Path | None,
    share: float,
    **budget: Any,
) -> None:
    """Answer queries over HTTP.

    The budget is each request's default. A request can lower the deadline and the spending cap, but not raise them.
    """
    import os

    from askworld.server import TOKEN_VARIABLE, Settings, serve
    from askworld.world import open

    settings = Settings(host, port, os.environ.get(TOKEN_VARIABLE, "").strip(), max_queries, budget)
    serve(open(model, config, total_spend=total_spend, ledger=ledger, share=share), settings)
