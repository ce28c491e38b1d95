// The four lanes lie together: one load.
fn $name(at: array<i32, $rank>) -> vec4<$scalar> {
    return $decode($buffer[${name}_address(at) >> 2]);
}
