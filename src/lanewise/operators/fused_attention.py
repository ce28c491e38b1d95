"""The attention layers that ONNX Runtime's optimisers and model builders write into a model."""

from collections.abc import Sequence
from typing import Any

from lanewise.errors import UnsupportedError
from lanewise.graph.arrays import INT64
from lanewise.graph.sizes import Dim
from lanewise.graph.tensor import Tensor, concat
from lanewise.operators.attention import attend, keys_ahead, masking, merge_heads, rotary_embedding, split_heads
from lanewise.operators.constants import positions
from lanewise.operators.indexing import tensor_scatter
from lanewise.operators.integer_products import scaled_integer_matmul
from lanewise.operators.linear import matmul
from lanewise.operators.registry import dims, operator, widened
from lanewise.operators.shapes import fit, split_axis


@operator("com.microsoft.MultiHeadAttention")
@widened
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    *shared_cache: Tensor | None,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Tensor]:
    if key is None or value is None or shared_cache:
        raise UnsupportedError("packed keys and values, and a cache shared with the output, are not supported")
    if bias:
        width = query.shape[2]
        query += bias.slice(0, 0, width)
        if key.rank == 3:
            key, value = key + bias.slice(0, width, width), value + bias.slice(0, 2 * width, value.shape[2])
    query, key, value = (split_heads(each, num_heads) for each in (query, key, value))
    earlier = past_key.shape[2] if past_key else 0
    if past_key and past_value:
        key, value = concat([past_key, key], 2), concat([past_value, value], 2)
    biases = [attention_bias] if attention_bias else []
    if mask:
        biases.append(masking(_unmasked(mask, key), query, mask_filter_value))
    if unidirectional and query.shape[2] > 1:
        biases.append(masking(keys_ahead(query.builder, query.shape[2], key.shape[2], earlier) < 1, query))
    return [merge_heads(attend(query, key, value, biases, scale or None).output), key, value]


def _unmasked(mask: Tensor, key: Tensor) -> Tensor:
    """From flags for each key or each pair, or from each sequence's end and perhaps then each one's start."""
    if mask.rank in (2, 3):
        return (mask > 0).unsqueeze(*range(1, 5 - mask.rank))
    batch, keys = key.shape[0], positions(mask.builder, key.shape[2])
    if mask.shape not in ((batch,), (2 * batch,)):
        raise UnsupportedError(f"a mask of shape {list(mask.shape)} is not supported")
    ends, starts = (fit(mask, 0, 2 * batch).slice(0, at, batch).cast(INT64).unsqueeze(1, 2, 3) for at in (0, batch))
    return (keys < ends).call("and", starts.call("less_equal", keys))


def _attend_projected(
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Tensor]:
    """Queries, keys and values lie side by side, and the cache is keys and values stacked."""
    if do_rotary or past_present_share_buffer:
        raise UnsupportedError("do_rotary and past_present_share_buffer are not supported")
    query, key, value = _side_by_side(projected, qkv_hidden_sizes or [projected.shape[2] // 3] * 3)
    past_key, past_value = (past and past.slice(0, which, 1).squeeze([0]) for which in (0, 1))
    output, *cache = multi_head_attention(
        *(query, key, value, None, mask, attention_bias, past_key, past_value),
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        scale=scale,
        unidirectional=unidirectional,
    )
    stackable = cache[0].shape == cache[1].shape
    return [output, concat([each.unsqueeze(0) for each in cache], 0)] if stackable else [output]


@operator("com.microsoft.Attention")
def projected_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    projected = matmul(x, weights)
    return _attend_projected(projected + bias if bias else projected, mask, past, attention_bias, **attributes)


@operator("com.microsoft.QAttention")
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weights_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weights_zero: Tensor | None = None,
    past: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    projected = scaled_integer_matmul(x, weights, x_scale, weights_scale, x_zero, weights_zero, bias)
    return _attend_projected(projected, mask, past, **attributes)


@operator("com.microsoft.RotaryEmbedding")
def rotary_embedding_by_position(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    """A single position is that of the first token."""
    if is_packed_batching or scale != 1:
        raise UnsupportedError("is_packed_batching and scale are not supported")
    if position_ids.rank < 2:
        position_ids = position_ids.reshape(1, 1) + positions(x.builder, x.shape[-2])
    heads = num_heads or int(x.shape[-1] // (2 * cos.shape[1]))
    options = {"interleaved": interleaved, "num_heads": heads, "rotary_embedding_dim": rotary_embedding_dim}
    return rotary_embedding(x, cos, sin, position_ids, **options)


@operator("com.microsoft.GroupQueryAttention")
@widened
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_positions: Tensor,
    total_length: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    position_ids: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *others: Tensor | None,
    kv_num_heads: int,
    num_heads: int,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    softcap: float = 0.0,
) -> list[Tensor]:
    """Each sequence's new keys go after its own earlier ones, in a cache that may be longer than it needs."""
    if others:
        raise UnsupportedError("head sinks, a quantised cache and normalised heads are not supported")
    if key is None or value is None:
        width = query.shape[2] // (num_heads + 2 * kv_num_heads)
        query, key, value = _side_by_side(query, [width * num_heads, *[width * kv_num_heads] * 2])
    query, key, value = split_heads(query, num_heads), *(split_heads(each, kv_num_heads) for each in (key, value))
    batch, length, [total] = query.shape[0], query.shape[2], dims(total_length)
    earlier = (last_positions.reshape(batch).cast(INT64) + 1 - length).clip(0)
    if do_rotary and cos and sin:
        at = position_ids or earlier.unsqueeze(1) + positions(query.builder, length)
        options = {"interleaved": rotary_interleaved, "rotary_embedding_dim": 2 * int(cos.shape[1])}
        query, key = (rotary_embedding_by_position(each, at, cos, sin, **options) for each in (query, key))
    caches = [
        tensor_scatter(fit(past, 2, max(past.shape[2], total)), new, earlier) if past else new
        for past, new in ((past_key, key), (past_value, value))
    ]
    ahead = keys_ahead(query.builder, length, total, earlier.unsqueeze(1, 2, 3))
    biases = [masking(ahead < 1, query), *([attention_bias] if attention_bias else [])]
    if local_window_size > 0:
        biases.append(masking(ahead > -local_window_size, query))
    key, value = (cache.slice(2, 0, total) for cache in caches)
    return [merge_heads(attend(query, key, value, biases, scale or None, softcap).output), *caches]


def _side_by_side(x: Tensor, widths: Sequence[Dim]) -> list[Tensor]:
    return split_axis(x, widths, axis=2, output_count=3)
