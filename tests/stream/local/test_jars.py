"""Finding Java, among scripts that answer as each kind of install does."""

import shlex
import sys

import pytest

from boundfor.messages.errors import BoundforError
from boundfor.stream.local import jars
from boundfor.stream.local.jars import find_java

MACOS_STUB = "The operation couldn't be completed. Unable to locate a Java Runtime."


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/usr/bin:{tmp_path}/homebrew/bin")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.delenv("HOMEBREW_PREFIX", raising=False)
    monkeypatch.setattr(jars, "_HOMEBREW", tmp_path / "absent")

    def write(name, banner=""):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\necho {shlex.quote(banner)} >&2\n")
        path.chmod(0o755)
        return str(path)

    return write


@pytest.mark.parametrize("on_path", [MACOS_STUB, 'java version "1.8.0_402"'])
@pytest.mark.parametrize("formula", ["openjdk", "openjdk@21"])
def test_homebrews_java_is_found_though_it_is_not_on_the_path(install, on_path, formula):
    install("usr/bin/java", on_path)
    install("homebrew/bin/mvn")
    install("homebrew/opt/openjdk@11/bin/java", 'openjdk version "11.0.2"')
    assert install(f"homebrew/opt/{formula}/bin/java", 'openjdk version "21" 2023-09-19') == find_java()


def test_java_home_comes_first_unless_it_is_too_old(install, tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "jdk"))
    on_path = install("usr/bin/java", 'openjdk version "21.0.1"')
    assert install("jdk/bin/java", 'openjdk version "17.0.1"') == find_java()
    install("jdk/bin/java", 'openjdk version "11.0.1"')
    assert find_java() == on_path


@pytest.mark.parametrize(
    ("platform", "banner", "advice"),
    [
        ("darwin", MACOS_STUB, "none was found.*run `brew install openjdk maven`$"),
        ("darwin", 'java version "1.8.0_402"', "is Java 8.*run `brew install openjdk`$"),
        ("linux", 'openjdk version "11.0.2"', "is Java 11.*`apt install openjdk-17-jre-headless`"),
    ],
)
def test_the_advice_suits_the_system_and_what_it_has(install, monkeypatch, platform, banner, advice):
    monkeypatch.setattr(sys, "platform", platform)
    install("usr/bin/java", banner)
    with pytest.raises(BoundforError, match=advice):
        find_java()
