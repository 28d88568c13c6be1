import subprocess
import sys

import pytest

WITHOUT = "import sys; sys.modules.update(dict.fromkeys(['paho', 'fastavro', 'google']));"
WITHOUT += "from boundfor.cli.main import main; main()"


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("bridge mqtt mqtt://127.0.0.1", "mqtt"),
        ("bridge gtfs-rt http://127.0.0.1", "gtfs-rt"),
        ("worker --schema-registry http://127.0.0.1", "registry"),
    ],
)
def test_a_missing_extra_gets_one_line_that_says_what_to_install(command, extra):
    done = subprocess.run([sys.executable, "-c", WITHOUT, *command.split()], capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, f'pip install ".[{extra}]"' in line) == (1, True)
