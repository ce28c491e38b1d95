fn ${name}_element(at: array<i32, $rank>) -> $scalar {
    let address = ${name}_address(at);
    return $decode($buffer[address >> 2])[address & 3];
}
