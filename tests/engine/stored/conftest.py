from tests.transit.conftest import model, predictor  # noqa: F401
