"""Matrix products."""

from lanewise.errors import ShapeError
from lanewise.graph.primitives import MatMul
from lanewise.graph.tensor import Tensor
from lanewise.operators.registry import operator


@operator("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    if not a.rank or not b.rank:
        raise ShapeError(f"cannot multiply {list(a.shape)} by {list(b.shape)}: each needs at least one axis")
    rows, columns = a.unsqueeze(0) if a.rank == 1 else a, b.unsqueeze(1) if b.rank == 1 else b
    return rows.apply(MatMul(), columns).squeeze([-2] * (a.rank == 1) + [-1] * (b.rank == 1))


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
) -> Tensor:
    if a.rank != 2 or b.rank != 2:
        raise ShapeError(f"expected two matrices, got {list(a.shape)} and {list(b.shape)}")
    result = matmul(a.transpose(1, 0) if transA else a, b.transpose(1, 0) if transB else b)
    if alpha != 1:
        result *= alpha
    if c is None or beta == 0:
        return result
    return result + (c if beta == 1 else c * beta)


@operator("lanewise.MatMul")
def biased_matmul(
    a: Tensor, b: Tensor, bias: Tensor | None = None, *, transpose_a: int = 0, transpose_b: int = 0
) -> Tensor:
    a = a.move_axis(-1, -2) if transpose_a and a.rank > 1 else a
    b = b.move_axis(-1, -2) if transpose_b and b.rank > 1 else b
    result = matmul(a, b)
    if bias is None:
        return result
    columns = b.shape[-1] if b.rank > 1 else 1
    if bias.shape != (columns,):
        raise ShapeError(f"expected a bias of shape [{columns}], one value a column, got {list(bias.shape)}")
    return result + (bias if b.rank > 1 else bias.reshape())
