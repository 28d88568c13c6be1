import numpy as np
import onnx
import pytest

from boundfor.models.destination.incremental import graph_path
from boundfor.models.initializers import with_initializers


@pytest.mark.parametrize("floats", [np.float32, np.float64])
def test_initializers_are_added_as_the_onnx_package_adds_them(floats):
    rng = np.random.default_rng(0)
    shapes = [(), (1,), (127,), (128,), (3, 16_384), (2, 0, 5)]
    arrays = {f"weights.{number}": rng.normal(size=shape).astype(floats) for number, shape in enumerate(shapes)}
    arrays["transposed"] = rng.normal(size=(3, 4)).astype(floats).T
    path = graph_path("decide", floats)

    expected = onnx.load(path)
    expected.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
    assert onnx.load_from_string(with_initializers(path.read_bytes(), arrays)) == expected
