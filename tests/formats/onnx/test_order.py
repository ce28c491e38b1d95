import numpy as np
import pytest

from lanewise import ModelError, Session
from support.net import Net


def test_nodes_may_stand_in_any_order():
    net = Net()
    x = net.given(np.array([-1, 2], np.float32))
    y = net.Add(net.Neg(net.Relu(x)), net.Abs(x))
    model = net.proto(y)
    model.graph.node.reverse()
    assert Session(model.SerializeToString()).run(net.feeds[0])[y].tolist() == [1, 0]


def test_a_cycle_is_refused():
    net = Net()
    y = net.Neg(net.Relu(net.input(2)))
    model = net.proto(y)
    model.graph.node[0].input[0] = y
    with pytest.raises(ModelError, match="no earlier node defines"):
        Session(model.SerializeToString())
