// ROI pooling, with a team for four channels of each bin. Edges are vectors of (left, top, right, bottom).

fn combine(sweep: i32, a: Vector, b: Vector) -> Vector {
    return select(a, b, b > a);
}

// To the nearest integer, ties away from zero, and no further out than `FARTHEST`.
fn nearest(value: vec2<f32>) -> vec2<i32> {
    let distance = min(abs(value), vec2(f32(FARTHEST)));
    let rounded = vec2<i32>(distance) + vec2<i32>(distance - floor(distance) >= vec2(0.5));
    return select(rounded, -rounded, value < vec2(0.0));
}

fn bin_edges(corners: vec4<f32>, bin: vec2<i32>, map: vec2<i32>) -> vec4<i32> {
    let scale = $scale.xy;
    let start = nearest(corners.xy * scale);
    let steps = vec4<f32>(vec4(bin, bin + 1));
    let bins = vec2<f32>(vec2(sizes.columns, sizes.rows)).xyxy;
    var edges: vec4<f32>;
    if IS_CAFFE {
        let width = vec2<u32>(max(nearest(corners.zw * scale), start)) - vec2<u32>(start) + 1u;
        let exact = steps * divide_exactly(vec2<f32>(width).xyxy, bins);
        edges = vec4(floor(exact.xy), ceil(exact.zw));
    } else {
        let width = max(nearest((corners.zw - corners.xy) * scale), vec2(1));
        edges = floor(divide_exactly(steps, bins) * vec2<f32>(width).xyxy);
    }
    let room = vec2<u32>(max(map - start, vec2(0)));
    return clamp(start.xyxy + vec4<i32>(min(vec4<u32>(edges), room.xyxy)), vec4(0), map.xyxy);
}

@compute @workgroup_size(THREADS)
fn main(invocation: Invocation) {
    let member = join_team(invocation);
    let at = output_position(member.item, Position());
    let image = boxes_element(array(at[0], 0));
    var corners: vec4<f32>;
    for (var corner = 0; corner < 4; corner++) { // unrolled
        corners[corner] = boxes_element(array(at[0], 1 + corner));
    }
    var edges = bin_edges(corners, vec2(at[3], at[2]), vec2(sizes.width, sizes.height));
    if !all(is_finite(corners) & is_finite(vec4(image))) || image < 0.0 || image >= f32(sizes.images) {
        report(at[0], sizes.images);
        edges = vec4(0);
    }
    let extent = edges.zw - edges.xy;
    var largest = $lowest;
    for (var pixel = member.seat; pixel < extent.x * extent.y; pixel += sizes.team) {
        let row = i32(u32(pixel) / u32(extent.x));
        let source = array(i32(image), at[1], edges.y + row, edges.x + pixel - row * extent.x);
        largest = combine(0, largest, x(source));
    }
    largest = across_team(member, 0, largest);
    if member.seat == 0 && !member.is_spare {
        store(at, select(vec4(0.0), largest, extent.x * extent.y > 0));
    }
}
