// The four lanes lie apart: a load each.
fn $name(at: array<i32, $rank>) -> vec4<$scalar> {
    var texel: vec4<$scalar>;
    var next = at;
    for (var lane = 0; lane < 4; lane++) { // unrolled
        next[$lanes] = min(at[$lanes] + lane, sizes.${name}_last);
        texel[lane] = ${name}_element(next);
    }
    return texel;
}
