//! The results as Markdown.

use super::{Row, Series};

const NONE: &str = "–";

pub fn of_providers(cli: &str, rows: &[Row]) -> String {
    let both = |row: &Row, cell: fn(&Series) -> String| format!("{} / {}", cell(&row.ours), cell(&row.peer));
    let line = |row: &Row| {
        let cells = [
            row.title.clone(),
            row.dialect.map_or(NONE, |it| it.name()).into(),
            time(&row.floor, false),
            time(&row.ours, true),
            time(&row.peer, true),
            speed_up(row).unwrap_or(NONE.into()),
            share_above_floor(row).unwrap_or(NONE.into()),
            both(row, requests),
            both(row, megabytes),
        ];
        format!("| {} |\n", cells.join(" | "))
    };
    format!(
        "### Under `{cli}`\n\n\
         | Scenario | Dialect | Floor, s | pveform, s | Peer, s | Speed-up | Share of the peer's time above the floor \
         | Requests, ours / peer's | Peak MB, ours / peer's |\n\
         |---|---|--:|--:|--:|--:|--:|--:|--:|\n{}",
        rows.iter().map(line).collect::<String>()
    )
}

pub fn of_commands(rows: &[Row]) -> String {
    let line = |Row { title, ours, .. }: &Row| {
        let (time, requests, memory) = (time(ours, true), requests(ours), megabytes(ours));
        format!("| {title} | {time} | {requests} | {memory} |\n")
    };
    format!(
        "### Commands\n\n| Command | Time, s | Requests | Peak MB |\n|---|--:|--:|--:|\n{}",
        rows.iter().map(line).collect::<String>()
    )
}

/// The median, with the least and the most if `spread` is wanted.
pub fn time(series: &Series, spread: bool) -> String {
    let Some(median) = series.seconds() else {
        return if series.failed { "failed" } else { NONE }.into();
    };
    let digits = if median < 10.0 { 2 } else { 1 };
    let median = format!("{}{median:.digits$}", at_least(series));
    match series.sorted(|sample| sample.seconds)[..] {
        [least, .., most] if spread => format!("{median} ({least:.digits$}–{most:.digits$})"),
        _ => median,
    }
}

pub fn speed_up(Row { ours, peer, .. }: &Row) -> Option<String> {
    let ratio = peer.seconds()? / ours.seconds()?;
    (!ours.capped()).then(|| format!("{}{ratio:.1}x", at_least(peer)))
}

fn share_above_floor(row: &Row) -> Option<String> {
    let floor = row.floor.seconds()?;
    let (ours, theirs) = (row.ours.seconds()? - floor, row.peer.seconds()? - floor);
    let at_most = if row.peer.capped() { "< " } else { "" };
    (theirs > 0.0 && !row.ours.capped()).then(|| format!("{at_most}{:.0}%", 100.0 * ours / theirs))
}

fn requests(series: &Series) -> String {
    let median = series.median(|sample| sample.requests as f64);
    median.map_or(NONE.into(), |it| format!("{}{it:.0}", at_least(series)))
}

fn megabytes(series: &Series) -> String {
    let peak = series.samples.iter().filter_map(|it| it.peak_memory).max();
    peak.map_or(NONE.into(), |bytes| format!("{:.0}", bytes as f64 / 1e6))
}

fn at_least(series: &Series) -> &'static str {
    if series.capped() { "> " } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::Sample;

    fn series(seconds: &[f64], capped: bool) -> Series {
        let sample = |&seconds| Sample { seconds, capped, requests: 7, peak_memory: Some(12_000_000) };
        Series { samples: seconds.iter().map(sample).collect(), failed: false }
    }

    fn line(ours: Series, peer: Series) -> String {
        let row = Row { title: "Plan".into(), dialect: None, floor: series(&[1.0], false), ours, peer };
        of_providers("tofu", &[row]).lines().last().unwrap().into()
    }

    #[test]
    fn a_row_shows_medians_and_spreads() {
        assert_eq!(
            line(series(&[9.0, 1.5, 2.0], false), series(&[7.0, 5.0], false)),
            "| Plan | – | 1.00 | 2.00 (1.50–9.00) | 6.00 (5.00–7.00) | 3.0x | 20% | 7 / 7 | 12 / 12 |"
        );
    }

    #[test]
    fn a_capped_peer_gives_bounds() {
        assert_eq!(
            line(series(&[2.0], false), series(&[51.0], true)),
            "| Plan | – | 1.00 | 2.00 | > 51.0 | > 25.5x | < 2% | 7 / > 7 | 12 / 12 |"
        );
    }

    #[test]
    fn one_failure_voids_the_other_runs() {
        let ours = Series { failed: true, ..series(&[2.0], false) };
        assert!(line(ours, series(&[6.0], false)).contains("| failed | 6.00 | – | – |"));
    }
}
