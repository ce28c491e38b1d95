fn ${name}_address(at: array<i32, $rank>) -> i32 {
    return $address;
}
