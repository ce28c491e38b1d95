// The operands of product.wgsl for convolution: a row is a pixel, a column an output channel, a matrix a group.
//
// Pictures are [image, group, channel, ...] and weights [group, output, channel, ...]. The depth runs through all
// the taps of four channels before the next four, so that a pixel is still in the cache for its next tap.

fn depth_at(texel: i32) -> i32 {
    return 4 * i32(u32(texel) / u32(TAPS));
}

fn tap_of(texel: i32) -> Position {
    return tap_at(i32(u32(texel) % u32(TAPS)));
}

fn left(row: Position, texel: i32) -> vec4<f32> {
    var at = row;
    at[LANES] = depth_at(texel);
    return met(at, tap_of(texel), vec4(0.0));
}

fn right(matrix: Position, texel: i32, depth: i32, column: i32) -> vec4<f32> {
    var at = tap_of(texel);
    at[0] = matrix[1];
    at[1] = column;
    at[2] = depth;
    return weights(at);
}
