// The error word, which comes back with the outputs. The first thread to report is the one that is heard.

struct Fault {
    claimed: atomic<i32>,
    step: i32,
    value: i32,
    limit: i32,
}

@group(0) @binding($binding) var<storage, read_write> fault: Fault;

fn report(value: i32, limit: i32) {
    if atomicExchange(&fault.claimed, 1) == 0 {
        fault.step = sizes.step;
        fault.value = value;
        fault.limit = limit;
    }
}
