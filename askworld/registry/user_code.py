"""Importing the functions that a config names."""

import importlib
import pkgutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from askworld.core.errors import ConfigError, unknown


class ConfigFunction:
    """Such a function, which another process can find too, since it travels as its name and its folder."""

    def __init__(self, key: str, target: str, folder: Path) -> None:
        self._place, self._function = (key, target, folder), find_function(key, target, folder)

    def __call__(self, value: str) -> object:
        return self._function(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return ConfigFunction, self._place


def find_function(key: str, target: object, folder: Path) -> Callable[..., Any]:
    """The callable that a config's `key` names as "module:name". Modules in `folder` come before installed ones."""
    try:
        return _find(target, folder)
    except ConfigError as error:
        raise ConfigError(f"key {key!r}: {error}") from error.__cause__


def _find(target: object, folder: Path) -> Callable[..., Any]:
    module, _, attributes = str(target).partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), *attributes.split("."))) or module.endswith(".py"):
        raise ConfigError(f'{target!r} is not like "my_sources:lookup"')
    found: Any = _import_beside(module, folder.resolve())
    for name in attributes.split("."):
        if not hasattr(found, name):
            offered = [key for key in dir(found) if not key.startswith("_") and callable(getattr(found, key, None))]
            raise ConfigError(f"in {module}, {unknown('function', name, offered)}")
        found = getattr(found, name)
    if not callable(found):
        raise ConfigError(f"{target} is a {type(found).__name__}, not a function")
    return found  # type: ignore[no-any-return]


def _import_beside(module: str, folder: Path) -> object:
    importlib.invalidate_caches()
    _forget_shadowing_modules(module, folder)
    on_path = str(folder) in sys.path
    sys.path.insert(0, str(folder))
    try:
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise ConfigError(f"there is no module {module!r} in {folder}, nor installed") from None
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(str(folder))]
        where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
        raise ConfigError(f"importing {module} raised {type(error).__name__}: {error}{where}") from error
    finally:
        sys.path.remove(str(folder))
        if not on_path:
            # Keep the folder for imports made inside functions, but last, so that it hides nothing installed.
            sys.path.append(str(folder))


def _forget_shadowing_modules(wanted: str, folder: Path) -> None:
    """Forget modules imported from another project's folder, where `folder` has one of the same name."""
    for _, name, _ in pkgutil.iter_modules([str(folder)]):
        if name not in sys.modules or name == "__main__":
            continue
        loaded = Path(getattr(sys.modules[name], "__file__", None) or sys.base_prefix).resolve()
        if folder / name in (loaded.with_suffix(""), loaded.parent):
            continue
        if name not in sys.stdlib_module_names and name != "askworld" and "site-packages" not in loaded.parts:
            for key in [key for key in sys.modules if key.partition(".")[0] == name]:
                del sys.modules[key]
        elif name == wanted.partition(".")[0]:
            raise ConfigError(f"{name!r} is also the name of an installed module; rename your file")
