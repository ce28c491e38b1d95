import pytest

from lanewise import Session
from support.compare import assert_all_close
from support.mnn import run_mnn


@pytest.fixture
def agrees(tmp_path):
    """Checks outputs of an `MnnNet` against MNN's own, and gives them."""

    def check(net, *outputs, within=1e-5):
        path = tmp_path / "net.mnn"
        path.write_bytes(net.model(*outputs))
        session = Session(path, backend="reference")
        results = session.run(net.feeds)
        assert_all_close(results, run_mnn(path, net.feeds, outputs), within)
        assert [info.dtype for info in session.outputs] == [result.dtype for result in results.values()]
        return list(results.values())

    return check
