"""How a request says who sent it, which Wikidata insists on."""

import os
import re
from importlib.metadata import version

from askworld.core.errors import ConfigError

CONTACT_VARIABLE = "ASKWORLD_CONTACT"
WIKIDATA = re.compile(r"\s*https?://([\w-]+\.)*wikidata\.org(?![\w.-])", re.IGNORECASE)
WIKIDATA_CONCURRENCY = 5


def user_agent(url: str, contact: str | None) -> str:
    """The template of the User-Agent header.

    Raises:
        ConfigError: The service bans clients that give no contact, and there is none.
    """
    product = f"askworld/{version('askworld')}"
    if not contact and os.environ.get(CONTACT_VARIABLE, "").strip():
        contact = f"${{{CONTACT_VARIABLE}}}"
    if not contact and WIKIDATA.match(url):
        raise ConfigError(
            f"Wikidata blocks clients that give no contact; put your email address or URL in key 'contact',"
            f" or in the environment variable {CONTACT_VARIABLE}"
        )
    return f"{product} ({contact})" if contact else product
