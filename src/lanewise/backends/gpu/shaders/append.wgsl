// Copies a part of a concatenation that starts `sizes.shift` lanes into a texel, and keeps the lanes before it.

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let item = item_of(invocation);
    if item >= sizes.items {
        return;
    }
    let at = output_position(item, Position());
    var texel: Vector;
    if at[LANES] == 0 {
        texel = earlier(at);
    }
    var source = at;
    for (var lane = 0; lane < 4; lane++) { // unrolled
        source[LANES] = min(at[LANES] + lane, sizes.output_length - 1) - sizes.shift;
        if source[LANES] >= 0 {
            texel[lane] = x_element(source);
        }
    }
    store(at, texel);
}
