"""Compiled loops are kept on disk, and no fault of that cache stops a start. A tiny function stands in for them."""

import errno
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from boundfor.models.compiling import code_cache
from boundfor.models.compiling.compiled import compiled


def double(number):
    return 2 * number


def start():
    """Calls the function as a new process would. Returns whether it had to be compiled."""
    code_cache._say_once.cache_clear()
    function = compiled(double)
    assert function(21) == 42
    return bool(function.stats.cache_misses)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_only_the_first_start_compiles_and_it_says_so(caplog):
    assert start()
    assert caplog.text.count("compiling the array loops") == 1
    caplog.clear()
    assert not start()
    assert not caplog.text


def test_the_users_own_numba_code_is_cached_where_it_was(cache):
    start()
    assert Path(numba.njit(cache=True)(double).stats.cache_path).parent == cache


def test_code_for_other_types_of_argument_is_kept_too():
    start()
    assert compiled(double)(0.5) == 1
    function = compiled(double)
    assert (function(0.5), function(2)) == (1, 4)
    assert not function.stats.cache_misses


def test_a_change_to_another_source_file_means_another_folder(tmp_path):
    (tmp_path / "memory").mkdir()
    hashes = set()
    for text in ("POINTS = 24", "POINTS = 25"):
        (tmp_path / "memory" / "record.py").write_text(text)
        code_cache._hash_of_sources.cache_clear()
        hashes.add(code_cache._hash_of_sources(tmp_path))
    assert len(hashes) == 2


def cut_short(file):
    os.truncate(file, file.stat().st_size // 2)


def emptied(file):
    os.truncate(file, 0)


def holed(file):
    content = file.read_bytes()
    quarter = len(content) // 4
    file.write_bytes(content[:quarter] + bytes(quarter) + content[2 * quarter :])


@pytest.mark.parametrize("spoil", [cut_short, emptied, holed, Path.unlink])
@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi", "*.checksum"])
def test_a_spoiled_file_is_compiled_again_once(cache, pattern, spoil):
    start()
    (file,) = cache.rglob(pattern)
    spoil(file)
    assert start()
    assert not start()


def test_the_next_place_is_used_where_one_cannot_be_written_and_with_none_it_says_so(tmp_path, monkeypatch, caplog):
    blocked = tmp_path / "a file"  # permissions would not stop root
    blocked.touch()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(blocked))
    monkeypatch.setattr(code_cache, "_MODELS", blocked)
    monkeypatch.setattr(code_cache.platformdirs, "user_cache_path", lambda name: tmp_path / name)
    assert start()
    assert not start()

    shutil.rmtree(tmp_path / "boundfor")
    (tmp_path / "boundfor").touch()
    assert start()
    assert "NUMBA_CACHE_DIR" in caplog.text


def test_a_full_disk_does_not_stop_a_start(monkeypatch, caplog):
    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "replace", no_space)
        assert start()
    assert os.strerror(errno.ENOSPC) in caplog.text
    assert start()
    assert not start()


def test_a_process_that_never_lets_go_of_the_cache_does_not_hold_up_others_for_ever(cache, monkeypatch, caplog):
    start()
    monkeypatch.setattr(code_cache, "_QUIET_WAIT_S", 0)
    monkeypatch.setattr(code_cache, "_LONGEST_WAIT_S", 0.5)
    with next(cache.rglob("*.checksum")).open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert start()
    assert "waiting for another process" in caplog.text


def test_of_several_processes_that_start_at_once_only_one_compiles(cache, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "from boundfor.models.compiling.compiled import compiled\n"
        "@compiled\n"
        "def double(number): return 2 * number\n"
        "print(double(21), len(double.stats.cache_misses))\n"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, script], env=env, **pipes) for _ in range(3)]
    printed, errors = zip(*(process.communicate() for process in processes), strict=True)
    assert sorted(printed) == ["42 0\n", "42 0\n", "42 1\n"]
    assert sum(error.startswith("compiling") for error in errors) == 1
