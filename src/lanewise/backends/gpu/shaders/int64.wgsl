// int64 is held in 32 bits, so each result is checked. A negative limit tells the host that one did not fit.

var<private> live_lanes: vec4<bool> = vec4(true);

fn insist(fits: vec4<bool>) {
    if any(!fits & live_lanes) {
        report(0, -1);
    }
}

// A result that wrapped round is a multiple of 2^32 away from the same arithmetic done in floats.
fn checked(result: vec4<i32>, estimate: vec4<f32>) -> vec4<i32> {
    insist(abs(vec4<f32>(result) - estimate) < vec4(0x1p30f));
    return result;
}

fn checked_cast(x: vec4<f32>) -> vec4<i32> {
    insist(abs(x) < vec4(0x1p31f));
    return vec4<i32>(x);
}
