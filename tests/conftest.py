import os
import time

import pytest
from hypothesis import settings

from tests.driving import Product

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Nothing may depend on the machine's zone.
os.environ["TZ"] = "Asia/Kathmandu"
time.tzset()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """One real Spark for the suite. Commands that run in this process find and use it."""
    from tsfinder.config import Spark
    from tsfinder.spark.session import start_spark

    session = start_spark(Spark(), tmp_path_factory.mktemp("spark") / "spark.log")
    yield session
    session.stop()


@pytest.fixture
def product(spark, tmp_path):
    return Product(tmp_path / "workspace")
