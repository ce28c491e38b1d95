"""The contract of the two entry points."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.compare import assert_all_close, run_onnxruntime
from support.exported import Loaded, on_linux
from support.net import Net

pytestmark = on_linux

BAD_ARGUMENT, BAD_INDEX = 1, 2
DENORMAL = np.float32(1e-40)


@pytest.fixture(scope="module")
def network():
    """Its convolution has many work items, and uses scratch memory."""
    net = Net()
    x, indices = net.input(1, 32, 40, 40), net.given(np.array([5, -1, 0]))
    y = net.Conv(x, net.normal(48, 32, 3, 3), pads=[1] * 4)
    model = net.model(net.Gather(y, indices, axis=1), net.Neg(x))
    return model, net.feeds[0], run_onnxruntime(model, net.feeds[0])


@pytest.fixture
def loaded(network, tmp_path):
    return Loaded(*network[:2], tmp_path)


def backwards(_, count, task, job):
    for index in reversed(range(count)):
        task(job, index)


def on_threads(_, count, task, job):
    with ThreadPoolExecutor(count) as threads:
        for index in range(count):
            threads.submit(task, job, index)


@pytest.mark.parametrize("parallel_for", [backwards, on_threads])
def test_results_do_not_depend_on_the_workers(loaded, network, parallel_for):
    assert loaded.run(loaded.workspace()) == 0
    assert_all_close(loaded.outputs, network[2], 1e-5)
    alone = {name: array.copy() for name, array in loaded.outputs.items()}
    for workers in 1, 2, 7, 300:
        for array in loaded.outputs.values():
            array.fill(np.nan)
        assert loaded.run_parallel(loaded.workspace(workers), workers, parallel_for) == 0
        assert_all_close(loaded.outputs, alone, 0)


def test_the_pool_is_passed_on_with_no_more_tasks_than_workers(loaded):
    calls = []

    def recording(pool, count, task, job):
        calls.append((pool, count))
        backwards(pool, count, task, job)

    assert loaded.run_parallel(loaded.workspace(2), 2, recording, pool=1234) == 0
    assert set(calls) == {(1234, 2)}


def test_one_worker_needs_no_pool_and_no_more_than_the_serial_workspace(loaded):
    assert loaded.library.workspace_bytes == len(loaded.workspace(1))
    assert loaded.run_parallel(loaded.workspace(), 1, None) == 0


def test_runs_with_their_own_workspaces_can_be_at_once(loaded, network):
    def run(factor):
        outputs = {name: np.empty_like(array) for name, array in loaded.outputs.items()}
        x, indices = loaded.inputs
        assert loaded.run(loaded.workspace(), [x * factor, indices, *outputs.values()]) == 0
        assert_all_close(outputs, {name: array * factor for name, array in network[2].items()}, 1e-5)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(run, range(1, 25)))


def test_tensors_need_only_their_elements_alignment(loaded, network):
    def shifted(array):
        return np.concatenate([array.ravel()[:1], array.ravel()])[1:].reshape(array.shape)

    outputs = {name: shifted(array) for name, array in loaded.outputs.items()}
    assert loaded.run(loaded.workspace(), [*map(shifted, loaded.inputs), *outputs.values()]) == 0
    assert_all_close(outputs, network[2], 1e-5)


@pytest.mark.parametrize("index", [48, -49, 2**62])
def test_a_bad_index_is_reported_and_the_next_run_is_unaffected(loaded, network, index):
    workspace, indices = loaded.workspace(3), loaded.inputs[1]
    indices[2] = index
    assert loaded.run(workspace) == BAD_INDEX
    assert loaded.run_parallel(workspace, 3, on_threads) == BAD_INDEX
    indices[2] = 0
    assert loaded.run(workspace) == 0
    assert_all_close(loaded.outputs, network[2], 1e-5)


def test_bad_arguments_are_refused_before_any_output_is_written(loaded):
    workspace, (x, indices), (picked, negated) = loaded.workspace(2), loaded.inputs, loaded.outputs.values()
    statuses = [loaded.run(0), loaded.run(workspace[32:]), loaded.run_parallel(workspace[8:], 2, backwards)]
    statuses += [loaded.run_parallel(workspace, *each) for each in ((0, backwards), (-1, backwards), (2, None))]
    for tensors in (
        [0, indices, picked, negated],
        [x, indices, picked, 0],
        [x, indices, picked, x],
        [x, indices, negated.ravel()[-1:], negated],
        [x, indices, workspace[4096:], negated],
    ):
        statuses.append(loaded.run(workspace, tensors))
    assert set(statuses) == {BAD_ARGUMENT}
    assert np.isnan(picked).all()
    assert np.isnan(negated).all()


def test_inputs_may_share_memory_and_neighbours_may_touch(tmp_path):
    net = Net()
    y, _empty = net.Add(net.input(4), net.input(4)), net.input(0)
    loaded, memory = Loaded(net.model(y), net.feeds[0], tmp_path), np.arange(8, dtype=np.float32)
    assert loaded.run(loaded.workspace(), [memory, memory, 0, memory[4:]]) == 0
    assert_array_equal(memory, [0, 1, 2, 3, 0, 2, 4, 6])


def test_denormals_are_flushed_in_kernels_and_nowhere_else(tmp_path):
    net = Net()
    y = net.Mul(net.given(np.full(2**18, DENORMAL)), 1e10)
    loaded, in_pool = Loaded(net.model(y), net.feeds[0], tmp_path), []

    def watching(*arguments):
        in_pool.append(DENORMAL * 2)
        backwards(*arguments)
        in_pool.append(DENORMAL * 2)

    for run in loaded.run, lambda workspace: loaded.run_parallel(workspace, 2, watching):
        loaded.outputs[y].fill(1)
        assert run(loaded.workspace(2)) == 0
        assert not loaded.outputs[y].any()
        assert DENORMAL * 2 > 0
    assert min(in_pool) > 0
