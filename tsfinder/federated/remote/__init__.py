"""Federated rounds between organisations, on Flower. docs/federation.md says who must trust whom with what.

`link` and `node` are Flower's two ends, `messages` what passes between them, and `hub` and `site` what each side does.
Secure aggregation is `secure` at the hub and `masks` at a site.
"""

import logging
import os
from importlib.util import find_spec

from tsfinder.errors import UserError

if not find_spec("flwr"):
    raise UserError("This needs Flower. Install TS-Finder with its extra: pip install '.[federation]' in the checkout.")

# Flower reads these as it is imported.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
logging.getLogger("flwr").addFilter(lambda _: "TSFINDER_DEBUG" in os.environ)
