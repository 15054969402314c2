//! The results as an SVG chart: a bar for each scenario, showing pveform's time as a share of the peer's.

use std::fmt::Write;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use super::{Row, table};
use crate::lab::Dialect;

const WIDTH: usize = 860;
const LINE: usize = 22;
const BAR_LEFT: usize = 310;
const BAR_WIDTH: f64 = 330.0;
const NOTE_LEFT: usize = 650;
const PEER: &str = "#d9dde3";
const OURS: &str = "#2a78d6";
const FLOOR: &str = "#12355f";

pub fn draw(rows: &[Row]) -> Result<String> {
    let (mut body, mut y) = (String::new(), 28);
    writeln!(
        body,
        r#"<text x="16" y="{y}" font-size="15" font-weight="bold">pveform's time as a share of the peer's, on the simulator</text>"#
    )?;
    y += LINE;
    let legend = [(FLOOR, "The floor"), (OURS, "pveform"), (PEER, "The peer")];
    for ((colour, name), x) in legend.into_iter().zip((16..).step_by(110)) {
        body += &bar(x, y, 14.0, colour);
        writeln!(body, r#"<text x="{}" y="{y}">{name}</text>"#, x + 20)?;
    }
    let mut drawn = false;
    for &dialect in Dialect::value_variants() {
        let compared = rows.iter().filter(|row| row.dialect == Some(dialect));
        let compared = compared.filter_map(|row| Some((row, table::speed_up(row)?)));
        for (index, (row, speed_up)) in compared.enumerate() {
            if index == 0 {
                y += LINE + 10;
                let peer = dialect.name();
                writeln!(body, r#"<text x="16" y="{y}" font-weight="bold">Against {peer}/proxmox</text>"#)?;
            }
            (y, drawn) = (y + LINE, true);
            writeln!(body, r#"<text x="16" y="{y}">{}</text>"#, row.title)?;
            let [floor, ours, peer] = [&row.floor, &row.ours, &row.peer].map(|it| it.seconds().unwrap_or_default());
            for (seconds, colour) in [(peer, PEER), (ours, OURS), (floor.min(ours), FLOOR)] {
                body += &bar(BAR_LEFT, y, BAR_WIDTH * seconds / peer.max(ours), colour);
            }
            let [ours, peer] = [&row.ours, &row.peer].map(|it| table::time(it, false));
            writeln!(
                body,
                r#"<text x="{NOTE_LEFT}" y="{y}"><tspan font-weight="bold">{speed_up}</tspan><tspan x="{}">{ours} s / {peer} s</tspan></text>"#,
                NOTE_LEFT + 72
            )?;
        }
    }
    ensure!(drawn, "a chart needs a scenario that a peer ran too");
    let height = y + LINE;
    Ok(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="{WIDTH}" height="{height}" fill="#ffffff"/>
{body}</svg>
"##
    ))
}

/// A bar beside the text whose baseline is `y`.
fn bar(x: usize, y: usize, width: f64, colour: &str) -> String {
    let top = y - 12;
    format!("<rect x=\"{x}\" y=\"{top}\" width=\"{width:.1}\" height=\"14\" fill=\"{colour}\"/>\n")
}
