"""Finding Java, and Delta's jars."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pyspark.find_spark_home import _find_spark_home

from tsfinder.errors import UserError

DELTA_PACKAGE = "io.delta:delta-spark_4.2_2.13:4.4.1"
OLDEST_JAVA = 17

_FETCH_SECONDS = 600
_BY_HAND = f"put the jars of {DELTA_PACKAGE} in a folder and name it in spark.jars or TSFINDER_JARS"


def check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=Path(home, "bin") if home else None)
    if not java:
        where = f"in JAVA_HOME ({home})" if home else "on PATH"
        raise UserError(
            f"Java was not found {where}. Install Java {OLDEST_JAVA} or newer, such as openjdk-17-jre-headless."
        )
    answer = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', answer)
    if not version or int(version[1]) < OLDEST_JAVA:
        found = f"is Java {version[1]}" if version else "does not run"
        raise UserError(f"{java} {found}. Install Java {OLDEST_JAVA} or newer, or point JAVA_HOME at it.")


def delta_jars(setting: str | None) -> list[Path]:
    """From the user's folder, else from the cache, which is filled from Maven Central on first use."""
    if given := setting or os.environ.get("TSFINDER_JARS"):
        jars = sorted(Path(given).expanduser().absolute().glob("*.jar"))
        if not any("delta-spark" in jar.name for jar in jars):
            raise UserError(f"{given} has no delta-spark jar: {_BY_HAND}.")
        return jars
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tsfinder")
    folder = cache / DELTA_PACKAGE.replace(":", "-")
    if not folder.is_dir():
        _fetch(folder)
    return sorted(folder.glob("*.jar"))


def _fetch(folder: Path) -> None:
    """Has Spark's own resolver fetch them, and keeps Delta's: Spark ships the rest of what they need."""
    check_java()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        scratch = Path(name)
        (scratch / "nothing.py").touch()
        submit = Path(_find_spark_home(), "bin", "spark-submit")
        options = ["--master", "local", "--packages", DELTA_PACKAGE, "--conf", f"spark.jars.ivy={scratch}"]
        environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": _find_spark_home()}
        try:
            command = [str(submit), *options, str(scratch / "nothing.py")]
            subprocess.run(command, capture_output=True, check=True, timeout=_FETCH_SECONDS, env=environment)
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired):
            raise UserError(
                f"Could not fetch Delta's jars from Maven Central. On a closed network, {_BY_HAND}."
            ) from None
        (kept := scratch / "kept").mkdir()
        for jar in (scratch / "jars").glob("io.*.jar"):
            if jar.name.startswith(("io.delta", "io.unitycatalog")):
                jar.rename(kept / jar.name)
        if not folder.is_dir():  # another process may have been quicker
            kept.rename(folder)
