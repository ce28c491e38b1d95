"""A sample of ONNX's node tests. `python tests/conformance.py` runs them all."""

import random

import numpy as np
from numpy.testing import assert_allclose

from conformance import MICROSOFT, PAGE
from lanewise import onnx_backend
from lanewise.operators.registry import versions
from support import node_tests


def test_a_sample_passes_or_is_refused():
    """The sample holds a test of each operator."""
    tests = [test for test in node_tests.eligible() if test.name not in node_tests.NOISY]
    random.Random(0).shuffle(tests)
    alone = {test.model.graph.node[0].op_type: test for test in tests if len(test.model.graph.node) == 1}
    outcomes = [node_tests.run(test) for test in (*tests[:100], *alone.values())]
    assert [outcome for outcome in outcomes if outcome.verdict == "failed"] == []
    assert sum(outcome.verdict == "passed" for outcome in outcomes) >= 0.95 * len(outcomes)


def test_the_noisy_tests_agree_with_a_float64_transform():
    noisy = [test for test in node_tests.eligible() if test.name in node_tests.NOISY]
    assert len(noisy) == len(node_tests.NOISY)
    for test in noisy:
        [(inputs, _)] = test.data_sets
        exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
        [result] = onnx_backend.run_model(test.model, inputs)
        assert_allclose(result, np.stack([exact.real, exact.imag], -1), test.rtol, test.atol)


def test_the_page_names_every_operator():
    page = PAGE.read_text("utf-8")
    names = [name.removeprefix(MICROSOFT) for name in versions() if not name.startswith("lanewise.")]
    assert [name for name in names if f"| {name} |" not in page and f"`{name}`" not in page] == []
