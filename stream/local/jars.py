"""Finds Java, and fetches Apache Kafka's own jars with Maven, once."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from platformdirs import user_cache_path

from boundfor.messages.errors import BoundforError

KAFKA_VERSION = "4.1.2"
_MIN_JAVA = 17
_QUOTED_CHARACTERS = 400  # of Maven's error
_HOMEBREW = Path("/opt/homebrew")  # by default, on Apple silicon
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>boundfor</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


def find_java() -> str:
    """The path of the first Java that is new enough."""
    too_old = []
    for java in _javas():
        version = _version_of(java)
        if version is None:
            continue
        if version >= _MIN_JAVA:
            return java
        too_old.append(f"{java} is Java {version}")
    if too_old:
        raise BoundforError(
            f"Kafka needs Java {_MIN_JAVA} or later, but {too_old[0]}. Set JAVA_HOME to a newer one, or run "
            + _install(apt="openjdk-17-jre-headless", dnf="java-21-openjdk", brew="openjdk")
        )
    advice = _install(apt="default-jre-headless maven", dnf="java-21-openjdk maven", brew="openjdk maven")
    raise BoundforError(f"Kafka needs Java {_MIN_JAVA} or later, and none was found. Set JAVA_HOME, or run {advice}")


def _version_of(java: str) -> int | None:
    """Its major version, or None if it does not run: macOS has a /usr/bin/java even with no Java installed."""
    banner = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace").stderr
    found = re.search(r'version "(?:1\.)?(?P<major>\d+)', banner)
    return int(found["major"]) if found else None


def _javas() -> Iterator[str]:
    """Every `java`: in JAVA_HOME, on the PATH, and then Homebrew's, which it does not put on the PATH."""
    folders: list[str | Path] = []
    home = os.environ.get("JAVA_HOME")
    if home:
        folders.append(Path(home, "bin"))
    folders += os.get_exec_path()
    for prefix in _homebrew_prefixes():
        folders += sorted(prefix.glob("opt/openjdk*/bin"))
    for folder in folders:
        java = shutil.which("java", path=folder)
        if java:
            yield java


def _homebrew_prefixes() -> Iterator[Path]:
    """The folders where Homebrew may be installed, the likeliest first."""
    named = os.environ.get("HOMEBREW_PREFIX")
    if named:
        yield Path(named)
    for name in ("brew", "mvn"):
        program = shutil.which(name)
        if program:
            yield Path(program).parent.parent
    yield _HOMEBREW


def _install(*, apt: str, dnf: str, brew: str) -> str:
    """The command that installs these packages on this system, for a message."""
    return f"`brew install {brew}`" if sys.platform == "darwin" else f"`apt install {apt}` or `dnf install {dnf}`"


def kafka_jars() -> Path:
    """The folder of Kafka's jars."""
    return fetched(f"kafka-{KAFKA_VERSION}", _POM, f"Apache Kafka {KAFKA_VERSION} (45 MB)")


def fetched(name: str, pom: str, title: str) -> Path:
    """A folder in the cache with a pom's dependencies. It appears whole or not at all, whatever interrupts it."""
    folder = user_cache_path("boundfor", ensure_exists=True) / name
    if folder.is_dir():
        return folder
    maven = shutil.which("mvn")
    if not maven:
        advice = _install(apt="maven", dnf="maven", brew="maven")
        raise BoundforError(f"fetching {title} needs Maven, once: run {advice}")
    print(f"Fetching {title} into {folder}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        Path(work, "pom.xml").write_text(pom)
        command = [maven, "--batch-mode", "--quiet", "--strict-checksums", _COPY, "-DoutputDirectory=jars"]
        done = subprocess.run(command, cwd=work, capture_output=True, text=True)
        if done.returncode:
            cause = next((line for line in done.stdout.splitlines() if "ERROR" in line), done.stderr)
            raise BoundforError(f"Maven could not fetch {title}: {cause[:_QUOTED_CHARACTERS]}")
        if not folder.is_dir():  # another process may have been quicker
            Path(work, "jars").rename(folder)
    return folder
