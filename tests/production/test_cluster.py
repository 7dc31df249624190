"""The jobs by real spark-submit, on a standalone master with two workers that each declare a GPU."""

import json
import subprocess
import urllib.request
from contextlib import ExitStack

import pytest

from tests.driving import QUICK, ROOT, Product, write
from tests.servers import free_port, serving, wait_until
from tests.submitting import ENVIRONMENT, SPARK_HOME, properties
from tsfinder.demo import write_sites

pytestmark = pytest.mark.production

GPUS = ("3", "5")
LEAN = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"
SMALL = {
    "spark.executor.cores": 1,
    "spark.executor.memory": "1g",
    "spark.driver.memory": "1g",
    "spark.driver.extraJavaOptions": LEAN,
    "spark.executor.extraJavaOptions": LEAN,
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.cores.max": 2,
    "spark.sql.shuffle.partitions": 3,
    "spark.ui.enabled": "false",
}


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    folder, port, web = tmp_path_factory.mktemp("cluster"), free_port(), free_port()
    url = f"spark://127.0.0.1:{port}"

    def daemon(role, web_port, options, *arguments):
        command = [SPARK_HOME / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--host", "127.0.0.1"]
        environment = ENVIRONMENT | {"SPARK_DAEMON_JAVA_OPTS": f"{LEAN} {options}"}
        return serving([*command, "--webui-port", str(web_port), *arguments], web_port, env=environment, cwd=folder)

    def status():
        with urllib.request.urlopen(f"http://127.0.0.1:{web}/json/", timeout=30) as answer:
            return json.load(answer)

    with ExitStack() as stack:
        stack.enter_context(daemon("master.Master", web, "-Dspark.master.rest.enabled=false", "--port", str(port)))
        for gpu in GPUS:
            write(folder / gpu / "nvidia-smi", [f"#!/bin/sh\necho {gpu}\n"]).chmod(0o755)
            script = write(
                folder / gpu / "find", [f'#!/bin/sh\nPATH="{folder / gpu}:$PATH" {ROOT}/conf/find-gpus.sh\n']
            )
            script.chmod(0o755)
            options = f"-Dspark.worker.resource.gpu.amount=1 -Dspark.worker.resource.gpu.discoveryScript={script}"
            resources = ["--cores", "1", "--memory", "2g", "--work-dir", folder / gpu / "work", url]
            stack.enter_context(daemon("worker.Worker", free_port(), options, *resources))
        wait_until(lambda: status()["aliveworkers"] == 2)
        yield url, status


def submit(stage, *arguments, spark=()):
    command = [SPARK_HOME / "bin/spark-submit", *spark, ROOT / f"jobs/{stage}.py", *arguments]
    return subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=600, check=False)


def test_the_same_sessions_as_local_mode_and_clients_on_their_gpus(master, product, tmp_path):
    url, status = master
    write_sites(tmp_path / "logs", days=2, visits=100)
    product("ingest", "--sites", tmp_path / "logs")
    product("features")
    cluster = Product(tmp_path / "cluster")

    for stage, *arguments in (("ingest", "--sites", tmp_path / "logs"), ("features",), ("train", *QUICK), ("score",)):
        file = properties("gpu.properties" if stage == "train" else "cluster.properties", tmp_path, **SMALL)
        result = submit(stage, *cluster.arguments(*arguments), spark=["--master", url, "--properties-file", file])
        assert result.returncode == 0, result.stderr[-3000:]

    assert len(status()["completedapps"]) == 4
    assert cluster.rows("sessions") == product.rows("sessions")
    assert cluster.rows("features") == product.rows("features")
    assert {row["model_version"] for row in cluster.rows("verdicts")} == {1}
    [run] = cluster.runs("train")
    assigned = [value.split()[1].rstrip(",") for key, value in run.data.tags.items() if key.startswith("gpu/")]
    assert (len(assigned), set(assigned)) == (3, set(GPUS))


def test_spark_submit_without_delta_or_with_gpus_in_local_mode_says_so(tmp_path):
    arguments = Product(tmp_path / "workspace").arguments(tmp_path)
    assert "Error: Spark was started without Delta" in (r := submit("ingest", *arguments)).stdout + r.stderr
    gpus = ["--master", "local[2]", "--properties-file", properties("gpu.properties", tmp_path)]
    assert "Error: Spark's local mode hangs on GPU" in (r := submit("ingest", *arguments, spark=gpus)).stdout + r.stderr
