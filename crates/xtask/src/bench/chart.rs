//! Draws how many times as fast as each peer rowtide is, as SVG.

/// One workload against one peer.
pub struct Bar {
    /// It holds no markup.
    pub label: String,
    pub speed: f64,
    pub goal: f64,
}

const WIDTH: f64 = 820.0;
const LINE: f64 = 24.0;
const TOP: f64 = 62.0;
/// Where equal speed lies, and how far right of it twice the speed does.
const EQUAL: f64 = 390.0;
const DOUBLING: f64 = 90.0;

/// The scale is logarithmic, so a peer that is twice as fast gets a bar of the same length.
pub fn draw(bars: &[Bar]) -> String {
    let place = |speed: f64| EQUAL + DOUBLING * speed.clamp(0.4, 18.0).log2();
    let bottom = TOP + LINE * bars.len() as f64;
    let height = bottom + 8.0;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n\
         <text x='12' y='24' font-size='15'>How many times as fast as the peer rowtide is. A black mark is the goal.</text>\n"
    );
    for speed in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0] {
        let (x, y) = (place(speed), TOP - 10.0);
        svg += &format!(
            "<path d='M{x} {TOP}V{bottom}' stroke='#ccc'/><text x='{x}' y='{y}' text-anchor='middle'>{speed}×</text>\n"
        );
    }
    for (nth, Bar { label, speed, goal }) in bars.iter().enumerate() {
        let (top, end, mark) = (TOP + LINE * nth as f64, place(*speed), place(*goal));
        let (left, length, y, text) = (end.min(EQUAL), (end - EQUAL).abs(), top + 5.0, top + 17.0);
        let colour = if speed >= goal { "#2a7ab0" } else { "#e0a030" };
        let right = WIDTH - 12.0;
        svg += &format!(
            "<text x='12' y='{text}'>{label}</text><rect x='{left:.1}' y='{y}' width='{length:.1}' height='15' fill='{colour}'/>\
             <path d='M{mark:.1} {top}m0 2v21' stroke='black' stroke-width='2'/>\
             <text x='{right}' y='{text}' text-anchor='end'>{speed:.1}×</text>\n"
        );
    }
    svg + "</svg>\n"
}
