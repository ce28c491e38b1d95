// Depthwise convolution. Neighbouring threads take neighbouring pixels, so a tap is one coalesced load.

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let item = item_of(invocation);
    if item >= sizes.items {
        return;
    }
    let at = output_position(item, Position());
    var sum = vec4(0.0);
    for (var index = 0; index < TAPS; index++) { // unrolled
        var tap = tap_at(index);
        tap[0] = at[LANES];
        sum += met(at, tap, vec4(0.0)) * weights(tap);
    }
    store(at, sum);
}
