// `base`, with some of its axes set to position number `index` of those axes.
fn $name(index: i32, base: array<i32, $rank>) -> array<i32, $rank> {
    var at = base;
    var rest = u32(index);
    $steps
    return at;
}
