"""Finding Java, and Delta's jars."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import pyspark

from tsfinder.errors import UserError

OLDEST_JAVA = 17

_FETCH_SECONDS = 600


def delta_package() -> str:
    """The Maven coordinate for the installed Spark and Delta. From Delta 4.1 on, its name has Spark's version."""
    delta, spark = metadata.version("delta-spark"), ".".join(pyspark.__version__.split(".")[:2])
    return f"io.delta:delta-spark{'' if delta.startswith('4.0.') else f'_{spark}'}_2.13:{delta}"


def without_delta() -> str:
    return f'Spark was started without Delta. Give it --packages {delta_package()}, or --jars "$(tsfinder jars)".'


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
            raise UserError(f"{given} has no delta-spark jar: {_by_hand()}.")
        return jars
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tsfinder")
    folder = cache / delta_package().replace(":", "-")
    if not folder.is_dir():
        _fetch(folder)
    return sorted(folder.glob("*.jar"))


def _by_hand() -> str:
    return f"put the jars of {delta_package()} in a folder and name it in spark.jars or TSFINDER_JARS"


def _fetch(folder: Path) -> None:
    """Has Spark's own resolver fetch them, and keeps Delta's: Spark ships the rest of what they need."""
    check_java()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        scratch = Path(name)
        (scratch / "nothing.py").touch()
        home = os.environ.get("SPARK_HOME") or str(Path(pyspark.__file__).parent)
        submit = Path(home, "bin", "spark-submit")
        options = ["--master", "local", "--packages", delta_package(), "--conf", f"spark.jars.ivy={scratch}"]
        environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": home}
        try:
            command = [str(submit), *options, str(scratch / "nothing.py")]
            subprocess.run(command, capture_output=True, check=True, timeout=_FETCH_SECONDS, env=environment)
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired):
            raise UserError(
                f"Could not fetch Delta's jars from Maven Central. On a closed network, {_by_hand()}."
            ) from None
        (kept := scratch / "kept").mkdir()
        for jar in (scratch / "jars").glob("io.*.jar"):
            if jar.name.startswith(("io.delta", "io.unitycatalog")):
                jar.rename(kept / jar.name)
        if not folder.is_dir():  # another process may have been quicker
            kept.rename(folder)
