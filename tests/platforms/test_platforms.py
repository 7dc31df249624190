"""The whole job and a second night give the same sessions on each kind of Spark and storage."""

import os
import re
import subprocess
import sys

import boto3
import pytest

from tests.driving import BIN, ROOT, Product, write
from tests.servers import free_port, serving
from tests.submitting import ENVIRONMENT, SPARK_HOME
from tsfinder.demo import FIRST_DAY, day_of_logs
from tsfinder.sessions.windows import DAY
from tsfinder.spark.jars import delta_jars

pytestmark = pytest.mark.platforms

SITES = ("demo-blog", "demo-shop")
NIGHTS = (range(2), range(2, 3))
QUICK = ("--set", "federated.rounds=2")

FROM_PYTHON = """
import sys
from pyspark.sql import SparkSession
from tsfinder import Finder
spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
finder = Finder(sys.argv[2], spark=spark, settings={"federated": {"rounds": 2}})
finder.run(sites=sys.argv[3])
lines = spark.read.text(sys.argv[3] + "/demo-blog").limit(5)
assert Finder(sys.argv[2] + "-other", spark=spark).ingest(lines) == 5
assert finder.table("verdicts").sparkSession is spark
"""


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """A folder of sites for each night."""
    folder = tmp_path_factory.mktemp("logs")
    for night, days in enumerate(NIGHTS):
        for site in SITES:
            for day in days:
                write(folder / f"{night}/{site}/{day}.log", [*day_of_logs(site, FIRST_DAY + day * DAY, 100), "junk\n"])
    return folder


@pytest.fixture(scope="module")
def expected(spark, logs, tmp_path_factory):
    product = Product(tmp_path_factory.mktemp("expected"))
    for night in range(len(NIGHTS)):
        product("ingest", "--sites", logs / str(night))
        product("features")
    return {name: product.rows(name) for name in ("sessions", "features")}


def succeeded(product, *arguments, env):
    result = product.process(*arguments, env=env)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def assert_as_expected(product, expected):
    assert {name: product.rows(name) for name in expected} == expected
    verdicts = product.rows("verdicts")
    assert [row["session_id"] for row in verdicts] == [row["session_id"] for row in expected["sessions"]]
    assert all(row["model_version"] for row in verdicts)
    assert "demo-shop" in (product.workspace / "report.html").read_text()


def test_spark_4_0(logs, expected, tmp_path):
    product, environment = Product(tmp_path), os.environ | {"PYTHONPATH": str(ROOT / ".venv-spark-4.0")}
    assert "delta-spark_2.13-4.0." in succeeded(product, "jars", env=environment)

    for night in range(len(NIGHTS)):
        succeeded(product, "run", "--sites", logs / str(night), *QUICK, env=environment)

    assert_as_expected(product, expected)
    assert "Apache-Spark/4.0." in (tmp_path / f"tables/sessions/_delta_log/{0:020}.json").read_text()


def test_spark_connect(logs, expected, tmp_path):
    """The server has none of TS-Finder's settings, and a time zone that is not UTC."""
    product, port = Product(tmp_path / "workspace"), free_port()
    properties = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.session.timeZone": "America/St_Johns",
        "spark.driver.extraClassPath": os.pathsep.join(map(str, delta_jars(None))),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
        "spark.databricks.delta.snapshotPartitions": 1,
        "spark.sql.shuffle.partitions": 3,
        "spark.ui.enabled": "false",
    }
    server = [SPARK_HOME / "bin/spark-submit", "--master", "local[2]", "--driver-memory", "2g"]
    server += [f"--conf={key}={value}" for key, value in properties.items()]
    server += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    client = os.environ | {"JAVA_HOME": str(tmp_path), "SPARK_REMOTE": f"sc://127.0.0.1:{port}"}

    with serving(server, port, env=ENVIRONMENT, cwd=tmp_path):
        arguments = [client["SPARK_REMOTE"], product.workspace, logs / "0"]
        subprocess.run([sys.executable, "-c", FROM_PYTHON, *arguments], env=client, check=True, timeout=600)
        succeeded(product, "run", "--sites", logs / "1", *QUICK, env=client)
        said = succeeded(product, "export", "sessions", "--output", tmp_path / "sessions.csv", env=client)

    assert_as_expected(product, expected)
    assert f"Wrote {len(expected['sessions']):,} sessions" in said


def test_logs_and_tables_on_s3(logs, expected, tmp_path):
    port, product = free_port(), Product(tmp_path / "workspace")
    endpoint, keys = f"http://127.0.0.1:{port}", {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    environment = os.environ | {key.upper(): value for key, value in keys.items()}
    environment |= {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    [hadoop] = (re.search(r"[\d.]+\d", jar.name)[0] for jar in SPARK_HOME.glob("jars/hadoop-client-api-*"))
    settings = f"""
        storage.tables = "s3a://lake/tsfinder"
        federated.rounds = 2
        [spark.conf]
        "spark.jars.packages" = "org.apache.hadoop:hadoop-aws:{hadoop}"
        "spark.hadoop.fs.s3a.endpoint" = "{endpoint}"
        "spark.hadoop.fs.s3a.endpoint.region" = "us-east-1"
        "spark.hadoop.fs.s3a.path.style.access" = true
        "spark.hadoop.fs.s3a.aws.credentials.provider" = "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider"
        "spark.hadoop.fs.s3a.access.key" = "test"
        "spark.hadoop.fs.s3a.secret.key" = "test"
    """
    file = write(tmp_path / "s3.toml", [settings])

    with serving([BIN / "moto_server", "--host", "127.0.0.1", "--port", str(port)], port):
        s3 = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **keys)
        s3.create_bucket(Bucket="lake")
        for log in logs.rglob("*.log"):
            s3.upload_file(log, "lake", f"logs/{log.relative_to(logs)}")
        succeeded(product, "run", "--sites", "s3://lake/logs/0", "--config", file, env=environment)
        succeeded(product, "run", "--sites", "s3://lake/logs/1", env=environment)

        assert not (product.workspace / "tables").exists()
        for page in s3.get_paginator("list_objects_v2").paginate(Bucket="lake", Prefix="tsfinder/"):
            for key in (entry["Key"] for entry in page["Contents"] if not entry["Key"].endswith("/")):
                s3.download_file("lake", key, write(product.workspace / key.replace("tsfinder", "tables", 1), []))

    assert_as_expected(product, expected)
