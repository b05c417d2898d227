"""The HTTP server behind `askworld serve`."""

from askworld.server.app import TOKEN_VARIABLE, ServerSettings, make_app, run_server

__all__ = ["TOKEN_VARIABLE", "ServerSettings", "make_app", "run_server"]
