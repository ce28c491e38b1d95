// How a reduction puts two values together, and its result over no values.

fn merge(a: Vector, b: Vector) -> Vector {
    return $merged;
}

fn nothing() -> Vector {
    return $nothing;
}
