"""What a command loads."""

import os
import subprocess
import sys

from tests.models.fleets import later_trips, write_csv


def python(code, *words, **env):
    done = subprocess.run([sys.executable, "-c", code, *words], env=os.environ | env, capture_output=True, text=True)
    return done.stdout.splitlines()[-1]


def test_the_default_model_is_served_without_torch(tmp_path):
    file = write_csv(tmp_path / "trips.csv", later_trips(3, centre=(41.16, -8.61)))
    code = "import sys, boundfor.cli.worker, boundfor.stream.worker; from boundfor.cli.main import main; main(); "
    assert python(code + "print('onnxruntime' in sys.modules, 'torch' in sys.modules)", "predict", file) == "True False"


def test_onnx_runtime_is_told_to_send_no_telemetry_before_it_is_imported(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; print(os.environ['ORT_DISABLE_TELEMETRY'])")
    code = "import boundfor.models.graph"
    assert python(code, PYTHONPATH=str(tmp_path), ORT_DISABLE_TELEMETRY="0") == "1"


def test_bridges_and_the_dashboard_load_no_model():
    modules = "boundfor.cli.bridge, boundfor.cli.dashboard, boundfor.cli.tail, boundfor.stream.bridges.http"
    assert python(f"import sys, {modules}; print('numba' in sys.modules)") == "False"


def test_a_session_imports_nothing_of_kafkas_side():
    code = "import sys, boundfor; boundfor.Session().feed({'vehicle_id': 'a', 'ts': 1.7e9, 'lat': 1, 'lon': 2}); "
    assert python(code + "print([name for name in sys.modules if name.startswith('boundfor.stream')])") == "[]"
