"""URL and header templates: a value can pick neither the server, nor another path, nor another header."""

import re
from urllib.parse import quote

from yarl import URL

from askworld.core.errors import ConfigError
from askworld.plugins.remote.secrets import VARIABLE, Secrets, mask_names
from askworld.plugins.remote.templates import Placeholder, Template

ORIGIN = re.compile(r"https?://[^/?#]*", re.IGNORECASE)
URL_SYNTAX = "%/:?=&#[]@!$'()*+,;"
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
DOT_SEGMENT = re.compile(r"(?<![^/\\;])\.\.?(?![^/\\;])")
CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def url_template(text: str, secrets: Secrets) -> Template:
    """A template that renders to a fully encoded URL. No message quotes the URL, which may hold a key."""
    first, *rest = Template.parse(text.strip()).parts
    head = secrets.expand_url(str(first))
    origin = ORIGIN.match(head)
    if origin is None:
        raise ConfigError("key 'url' must start with http:// or https://")
    if rest and origin.end() == len(head):
        raise ConfigError("key 'url': a placeholder can stand in the path or the query, but not in the host")
    written = _server(origin[0], secrets) + quote(head[origin.end() :], safe=URL_SYNTAX)
    parts: list[str | Placeholder] = [written]
    for part in rest:
        if isinstance(part, Placeholder):
            parts.append(Placeholder(part.name, _in_query if "?" in written else _in_path))
        else:
            parts.append(fixed := quote(secrets.expand_url(part, at_start=False), safe=URL_SYNTAX))
            written += fixed
    return Template(parts)


def without_server(url: str) -> str:
    """A URL template's path and query, for a fingerprint that stays the same when the server moves."""
    server = ORIGIN.match(url) or VARIABLE.match(url)
    return mask_names(url[server.end() :] if server else url)


def header_template(name: str, text: str, secrets: Secrets) -> Template:
    if not HEADER_NAME.fullmatch(name) or CONTROL.search(text):
        raise ConfigError(f"key 'headers': {name!r} has a character that no header can hold")
    template = Template.parse(text, _in_header, secrets.expand)
    if template.names and name.lower() in ("host", "content-length", "transfer-encoding"):
        raise ConfigError(f"key 'headers': {name!r} cannot hold a placeholder")
    return template


def _server(origin: str, secrets: Secrets) -> str:
    try:
        url = URL(origin)
    except ValueError:
        url = URL()
    if not url.host:
        raise ConfigError("key 'url' has no valid host and port")
    secrets.add(url.password or "")
    return str(url)


def _in_query(value: str) -> str:
    return quote(value, safe="")


def _in_path(value: str) -> str:
    # Encoding is not enough: many servers decode %2F and %2E first, and then resolve the dots.
    if not value or ("." in value and DOT_SEGMENT.search(value)):
        raise ValueError("is empty or has a '.' or '..' segment, so it cannot go in a URL's path")
    return quote(value, safe="")


def _in_header(value: str) -> str:
    if CONTROL.search(value):
        raise ValueError("has a line break or another control character, so it cannot go in a header")
    return value
