"""TS-Finder finds crawlers in web access logs. docs/interface.md lists what is public."""

from tsfinder.api import Finder
from tsfinder.errors import UserError

__all__ = ["Finder", "UserError"]
