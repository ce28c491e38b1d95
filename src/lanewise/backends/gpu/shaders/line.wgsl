// Sweeps a team along a line: the `sizes.length` texels of the reduced axes.
//
// For each sweep the kernel gives a `term` of each texel, how to `combine` terms, and the `neutral` one.

// Terms are added in runs of this many, so that a long sum keeps its digits.
const RUN = 64;

fn fold(member: Member, line: Position, sweep: i32, earlier: Vector) -> Vector {
    var total = neutral(sweep);
    for (var start = member.seat; start < sizes.length; start += RUN * sizes.team) {
        var run = neutral(sweep);
        for (var index = start; index < min(start + RUN * sizes.team, sizes.length); index += sizes.team) {
            let at = position_in_line(index, line);
            let is_real = lanes_before(at[LANES], sizes.x_length);
            run = combine(sweep, run, select(neutral(sweep), term(sweep, at, earlier), is_real));
        }
        total = combine(sweep, total, run);
    }
    if LANES_ARE_REDUCED {
        total = combine(sweep, total, total.yxwz);
        total = combine(sweep, total, total.zwxy);
    }
    return across_team(member, sweep, total);
}
