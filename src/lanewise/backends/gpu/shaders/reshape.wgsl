// A copy into another shape, for when strides cannot describe the change. `flat` is the output, row-major.

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let item = item_of(invocation);
    if item >= sizes.items {
        return;
    }
    let at = output_position(item, Position());
    var texel: Vector;
    var next = at;
    for (var lane = 0; lane < 4; lane++) { // unrolled
        next[LANES] = min(at[LANES] + lane, sizes.output_length - 1);
        texel[lane] = x_element(x_position(flat_address(next), array<i32, X_RANK>()));
    }
    store(at, texel);
}
