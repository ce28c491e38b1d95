// The tensor is broadcast along the lanes.
fn $name(at: array<i32, $rank>) -> vec4<$scalar> {
    return vec4(${name}_element(at));
}
