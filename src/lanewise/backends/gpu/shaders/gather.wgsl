// Gather. `x` and `indices` both have the output's rank: `x` keeps the indexed axis at `AXIS`.

fn source_of(at: Position) -> Position {
    var index = indices_element(at);
    if index < -sizes.length || index >= sizes.length {
        report(index, sizes.length);
        index = 0;
    }
    var source = at;
    source[AXIS] = select(index, index + sizes.length, index < 0);
    return source;
}

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let item = item_of(invocation);
    if item >= sizes.items {
        return;
    }
    let at = output_position(item, Position());
    var texel: Vector;
    if INDEX_A_LANE {
        var next = at;
        for (var lane = 0; lane < 4; lane++) { // unrolled
            next[LANES] = min(at[LANES] + lane, sizes.output_length - 1);
            texel[lane] = x_element(source_of(next));
        }
    } else {
        texel = x(source_of(at));
    }
    store(at, texel);
}
