"""The HTTP server behind `askworld serve`."""

from askworld.server.app import make_app
from askworld.server.lifecycle import serve
from askworld.server.settings import TOKEN_VARIABLE, Settings

__all__ = ["TOKEN_VARIABLE", "Settings", "make_app", "serve"]
