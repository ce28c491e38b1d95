// Where a filter meets a picture. The axes from `SPATIAL` on are those that it slides over.

// Tap number `index`, as a position in the filter.
fn tap_at(index: i32) -> Position {
    var tap: Position;
    var rest = u32(index);
    for (var later = SPATIAL; later < RANK; later++) { // unrolled
        const axis = RANK - 1 + SPATIAL - later;
        tap[axis] = i32(rest % u32(FILTER[axis]));
        rest /= u32(FILTER[axis]);
    }
    return tap;
}

// The input's texel that `tap` meets for the output position `at`, or `padding`.
fn met(at: Position, tap: Position, padding: Vector) -> Vector {
    var source = at;
    var inside = true;
    for (var axis = SPATIAL; axis < RANK; axis++) { // unrolled
        source[axis] = at[axis] * STRIDES[axis] + tap[axis] * DILATIONS[axis] - pads()[axis];
        inside &= u32(source[axis]) < u32(x_shape()[axis]);
    }
    if inside {
        return x(source);
    }
    return padding;
}
