"""The one measure of agreement, and the oracle."""

import numpy as np
import onnxruntime


def error(actual, expected):
    """L2 error, over the larger of the expected L2 norm and 0.003 x sqrt(size)."""
    actual, expected = actual.astype(np.float64).ravel(), expected.astype(np.float64).ravel()
    return np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 0.003 * np.sqrt(expected.size), 1e-30)


def assert_close(actual, expected, within):
    """Floats agree `within` the measure, with NaN and infinities in the same places. Other types are equal."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected)
        return
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    assert error(actual[finite], expected[finite]) <= within


def assert_all_close(actual, expected, within):
    assert list(actual) == list(expected)
    for name in expected:
        assert_close(actual[name], expected[name], within)


def run_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options)
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feeds), strict=True))
