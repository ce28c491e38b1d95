// The operands of product.wgsl for MatMul.

fn depth_at(texel: i32) -> i32 {
    return 4 * texel;
}

fn left(row: Position, texel: i32) -> vec4<f32> {
    var at = row;
    at[RANK - 1] = depth_at(texel);
    return a(at);
}

fn right(matrix: Position, texel: i32, depth: i32, column: i32) -> vec4<f32> {
    var at = matrix;
    at[RANK - 2] = depth;
    at[RANK - 1] = column;
    return b(at);
}
