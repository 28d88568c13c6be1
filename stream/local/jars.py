"""Finds Java, and fetches Apache Kafka's own jars with Maven, once."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from boundfor.tracks.errors import BoundforError

KAFKA_VERSION = "4.1.2"
_MIN_JAVA = 17
_INSTALL = "`apt install default-jre-headless maven`, `dnf install java-21-openjdk maven` or `brew install maven`"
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
    home = os.environ.get("JAVA_HOME")
    java = (home and shutil.which("java", path=Path(home, "bin"))) or shutil.which("java")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    version = re.search(r'version "(\d+)', banner)
    if not java or not version or int(version[1]) < _MIN_JAVA:
        raise BoundforError(f"Kafka needs Java {_MIN_JAVA} or later. Install it and Maven with {_INSTALL}")
    return java


def kafka_jars() -> Path:
    """The folder of jars. It appears whole or not at all, so an interrupted download is simply done again."""
    folder = user_cache_path("boundfor", ensure_exists=True) / f"kafka-{KAFKA_VERSION}"
    if folder.is_dir():
        return folder
    maven = shutil.which("mvn")
    if not maven:
        raise BoundforError(f"fetching Kafka needs Maven, once. Install it and Java with {_INSTALL}")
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
