"""Logs in S3, on a local server, read inside Spark tasks."""

import gzip
import os

import boto3
import pytest

from tests.driving import BIN, Product, line
from tests.logs.test_files import zipped
from tests.servers import free_port, serving

pytestmark = pytest.mark.production


def test_a_bucket_of_sites_and_a_glob(tmp_path):
    port = free_port()
    credentials = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    environment = os.environ | {key.upper(): value for key, value in credentials.items()}
    environment |= {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    product = Product(tmp_path / "workspace")
    with serving([BIN / "moto_server", "--host", "127.0.0.1", "--port", str(port)], port):
        s3 = boto3.client("s3", "us-east-1", endpoint_url=environment["AWS_ENDPOINT_URL"], **credentials)
        s3.create_bucket(Bucket="logs")
        s3.put_object(Bucket="logs", Key="sites/a/2026/03/one 1.gz", Body=gzip.compress(line(path="/1").encode()))
        s3.put_object(Bucket="logs", Key="sites/b/two.zip", Body=zipped(line(path="/2"), line(path="/3")))

        ingested = product.process("ingest", "--sites", "s3://logs/sites/", env=environment)
        globbed = product.process("inspect", "s3://logs/sites/*/**/*.gz", env=environment)

    assert ingested.returncode == 0, ingested.stderr
    assert sorted((row["site"], row["path"]) for row in product.rows("requests")) == [
        ("a", "/1"),
        ("b", "/2"),
        ("b", "/3"),
    ]
    assert "s3://logs/sites/a/2026/03/one 1.gz" in globbed.stdout
    assert "In all: 1 line" in globbed.stdout
