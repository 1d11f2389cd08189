//! Draws the speed-ups of a run as an SVG bar chart, on a logarithmic scale.

const LABELS: f64 = 560.0;
const DECADE: f64 = 110.0;
const ROW: usize = 26;

/// How many times faster than a peer chatdock is at some work, and how many it should be.
pub struct Bar {
    pub label: String,
    pub times: f64,
    pub aim: f64,
}

pub fn draw(bars: &[Bar]) -> String {
    let x = |times: f64| LABELS + times.clamp(1.0, 1000.0).log10() * DECADE;
    let bottom = 30 + bars.len() * ROW;
    let mut shapes = Vec::new();
    for times in [1.0, 10.0, 100.0, 1000.0] {
        let x = x(times);
        shapes.push(format!(
            r##"<path d="M{x} 26V{bottom}" stroke="#ddd"/><text x="{x}" y="{}" text-anchor="middle">{times}x</text>"##,
            bottom + 16
        ));
    }
    for (index, Bar { label, times, aim }) in bars.iter().enumerate() {
        let (top, end, colour) = (32 + index * ROW, x(*times), if times >= aim { "#2a7f62" } else { "#c8553d" });
        shapes.push(format!(
            r#"<text x="{}" y="{}" text-anchor="end">{}</text>"#,
            LABELS - 8.0,
            top + 14,
            label.replace('`', "")
        ));
        shapes
            .push(format!(r#"<rect x="{LABELS}" y="{top}" width="{:.1}" height="18" fill="{colour}"/>"#, end - LABELS));
        shapes.push(format!(r#"<path d="M{:.1} {}v22" stroke="black" stroke-width="2"/>"#, x(*aim), top - 2));
        shapes.push(format!(r#"<text x="{:.1}" y="{}">{times:.1}x</text>"#, end.max(x(*aim)) + 6.0, top + 14));
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{}" height="{}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="{LABELS}" y="16">Times faster than the peer; the black mark is the aim</text>
{}
</svg>
"#,
        x(1000.0) + 70.0,
        bottom + 26,
        shapes.join("\n")
    )
}
