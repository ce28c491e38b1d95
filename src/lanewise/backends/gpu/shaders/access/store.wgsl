// Applies the tail to a texel of results, and writes it.
fn store(at: Position, result: vec4<$scalar>) {
    $tail
    $buffer[output_address(at) >> 2] = $encode($value);
}
