"""Location of the policies and suites that ship with the package."""

from pathlib import Path
from typing import Literal


def get_builtin_directory(kind: Literal["policies", "evals"]) -> Path:
    """Return the directory that contains the built-in files of `kind`.

    It is inside the package in a wheel, and next to the package in a checkout.
    """
    package_directory = Path(__file__).parent.parent
    wheel_directory = package_directory / "_builtin" / kind
    return wheel_directory if wheel_directory.is_dir() else package_directory.parent / kind
