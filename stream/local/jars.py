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
    """The first that is new enough. macOS has a /usr/bin/java even with no Java installed, so each is run."""
    too_old = []
    for java in _javas():
        banner = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace").stderr
        if found := re.search(r'version "(?:1\.)?(\d+)', banner):
            if int(found[1]) >= _MIN_JAVA:
                return java
            too_old.append(f"{java} is Java {found[1]}")
    if too_old:
        raise BoundforError(
            f"Kafka needs Java {_MIN_JAVA} or later, but {too_old[0]}. Set JAVA_HOME to a newer one, or run "
            + _install(apt="openjdk-17-jre-headless", dnf="java-21-openjdk", brew="openjdk")
        )
    advice = _install(apt="default-jre-headless maven", dnf="java-21-openjdk maven", brew="openjdk maven")
    raise BoundforError(f"Kafka needs Java {_MIN_JAVA} or later, and none was found. Set JAVA_HOME, or run {advice}")


def _javas() -> Iterator[str]:
    """In JAVA_HOME, on the PATH, and then Homebrew's, which it does not put on the PATH."""
    home = os.environ.get("JAVA_HOME")
    folders: list[str | Path] = [*([Path(home, "bin")] if home else []), *os.get_exec_path()]
    brewed = (Path(program).parent.parent for program in map(shutil.which, ("brew", "mvn")) if program)
    for prefix in filter(None, (os.environ.get("HOMEBREW_PREFIX"), *brewed, _HOMEBREW)):
        folders += sorted(Path(prefix).glob("opt/openjdk*/bin"))
    return filter(None, (shutil.which("java", path=folder) for folder in folders))


def _install(*, apt: str, dnf: str, brew: str) -> str:
    return f"`brew install {brew}`" if sys.platform == "darwin" else f"`apt install {apt}` or `dnf install {dnf}`"


def kafka_jars() -> Path:
    """The folder of jars. It appears whole or not at all, so an interrupted download is simply done again."""
    folder = user_cache_path("boundfor", ensure_exists=True) / f"kafka-{KAFKA_VERSION}"
    if folder.is_dir():
        return folder
    maven = shutil.which("mvn")
    if not maven:
        raise BoundforError(f"fetching Kafka needs Maven, once: run {_install(apt='maven', dnf='maven', brew='maven')}")
    print(f"Fetching Apache Kafka {KAFKA_VERSION} (45 MB) into {folder}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        Path(work, "pom.xml").write_text(_POM)
        command = [maven, "--batch-mode", "--quiet", "--strict-checksums", _COPY, "-DoutputDirectory=jars"]
        done = subprocess.run(command, cwd=work, capture_output=True, text=True)
        if done.returncode:
            cause = next((line for line in done.stdout.splitlines() if "ERROR" in line), done.stderr)
            raise BoundforError(f"Maven could not fetch Kafka: {cause[:400]}")
        if not folder.is_dir():  # another process may have been quicker
            Path(work, "jars").rename(folder)
    return folder
