from tests.plugins.yesrate.crowds import crowd, empty, fitted, kb, kb_path  # noqa: F401
