from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from lanewise.runtime.arena import Block, lay_out

blocks = st.builds(
    lambda size, first, span: Block(size, first, first + span), st.integers(1, 500), *[st.integers(0, 8)] * 2
)


@settings(max_examples=200)
@given(st.lists(blocks, max_size=15))
def test_blocks_that_are_alive_together_never_overlap(blocks):
    offsets, total = lay_out(blocks, 64)
    placed = list(zip(offsets, blocks, strict=True))
    assert all(offset % 64 == 0 and offset + block.size <= total for offset, block in placed)
    for (at, one), (other_at, other) in combinations(placed, 2):
        if one.first <= other.last and other.first <= one.last:
            assert at + one.size <= other_at or other_at + other.size <= at


def test_a_chain_needs_room_for_two_links():
    assert lay_out([Block(640, step, step + 1) for step in range(50)], 64)[1] == 1280
