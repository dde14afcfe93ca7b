"""Classes by their dotted names."""

import importlib
import sys
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentParser

from graphs.errors import TurngraphError

OWN_PACKAGES = ("datamodules.", "lightning_modules.")


def find_users_modules() -> None:
    """Adds the working directory last, so that a user's modules cannot hide ours."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def import_class(class_path: str, base: type) -> Any:
    find_users_modules()
    module, _, name = class_path.rpartition(".")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise TurngraphError(f"Cannot import {class_path}: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise TurngraphError(f"{class_path} is not a {base.__name__}.")
    return found


def stored_class(class_path: str, base: type, trust_code: bool) -> Any:
    """A class named in a run's files. Importing runs code, so only ours are imported unasked."""
    if not (trust_code or class_path.startswith(OWN_PACKAGES)):
        raise TurngraphError(
            f"This run needs {class_path}, which is not part of turngraph. If you trust that "
            "code, pass --trust_code (in Python, trust_code=True)."
        )
    return import_class(class_path, base)


def options_of(class_: type) -> list[str]:
    """The settings that a class takes, which leaves out those that it fixes for its parent."""
    return ArgumentParser().add_class_arguments(class_, skip={"schema"}, fail_untyped=False)
