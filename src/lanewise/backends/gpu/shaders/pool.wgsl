// The maximum or the sum of each window.

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let item = item_of(invocation);
    if item >= sizes.items {
        return;
    }
    let at = output_position(item, Position());
    var result = nothing();
    for (var index = 0; index < TAPS; index++) { // unrolled
        result = merge(result, met(at, tap_at(index), nothing()));
    }
    store(at, result);
}
