"""Listening until a signal, then draining."""

import asyncio
import signal
import sys
from contextlib import AbstractAsyncContextManager, closing, suppress

import click
from aiohttp import web

from askworld.core.query import Budget
from askworld.server.app import make_app
from askworld.server.settings import Settings
from askworld.world import World

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop  # a quarter more requests a second


def serve(opening: AbstractAsyncContextManager[World], settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C. Queries in progress are then answered before the resources are stopped."""
    # Unlike `asyncio.run`, this does not wait at the end for a poll that ignores every cancel.
    with closing(new_event_loop()) as loop:
        loop.run_until_complete(_serve(opening, settings))


async def _serve(opening: AbstractAsyncContextManager[World], settings: Settings) -> None:
    async with opening as world:
        stopping = asyncio.Event()
        for number in signal.SIGTERM, signal.SIGINT:
            with suppress(NotImplementedError):  # Windows
                asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        runner = web.AppRunner(
            make_app(world, settings),
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,  # a client that hangs up stops the spending
            shutdown_timeout=Budget.of(**settings.budget).deadline + 1,
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, settings.host, settings.port, backlog=1024).start()
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            click.echo(f"Serving on http://{host}:{runner.addresses[0][1]}")
            await stopping.wait()
        finally:
            await runner.cleanup()
