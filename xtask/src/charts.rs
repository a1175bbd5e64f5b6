//! `cargo xtask charts`: each picture in docs/performance.md is drawn from the table below it, so the two cannot differ.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::workspace;

/// The first is Kasen's.
const COLOURS: [&str; 3] = ["#1769c2", "#8a8f98", "#c9cdd3"];
const WIDTH: usize = 860;
const BARS_AT: usize = 420;
const LONGEST_BAR: f64 = 310.0;
const BAR_PITCH: usize = 12;

pub fn run() -> Result<()> {
    for (path, picture) in charts()? {
        fs::create_dir_all(path.parent().context("a chart has no folder")?)?;
        fs::write(&path, picture)?;
        println!("{}", path.display());
    }
    Ok(())
}

fn charts() -> Result<Vec<(PathBuf, String)>> {
    let docs = workspace::root().join("docs");
    let page = fs::read_to_string(docs.join("performance.md"))?;
    let (mut lines, mut charts) = (page.lines(), Vec::new());
    while let Some(line) = lines.next() {
        let Some((_, file)) = line.strip_prefix("![").and_then(|it| it.strip_suffix(')')?.split_once("]("))
        else {
            continue;
        };
        let table = lines.by_ref().skip_while(|it| it.is_empty()).take_while(|it| it.starts_with('|'));
        let cells = table.map(|row| row.trim_matches('|').split('|').map(str::trim).collect());
        charts.push((
            docs.join(file),
            draw(&Vec::from_iter(cells)).with_context(|| format!("cannot draw {file}"))?,
        ));
    }
    Ok(charts)
}

/// The median, where a cell also has a range.
fn figure(cell: &str) -> Option<(&str, f64)> {
    let text = cell.split(' ').next()?;
    Some((text, text.parse().ok()?))
}

/// Units differ from row to row, so each row's bars are scaled to the longest among them.
fn draw(table: &[Vec<&str>]) -> Result<String> {
    let [headings, alignments, rows @ ..] = table else { anyhow::bail!("no table follows it") };
    let is_figure = |column: &usize| alignments[*column].ends_with(':');
    let is_ratio = |column: &usize| headings[*column].contains('/') || headings[*column] == "Ratio";
    let series = Vec::from_iter((0..headings.len()).filter(is_figure).take_while(|it| !is_ratio(it)));
    ensure!((2..=COLOURS.len()).contains(&series.len()), "its table must compare two or three columns");

    let (mut body, mut y) = (String::new(), 34);
    for (place, (&column, colour)) in series.iter().zip(COLOURS).enumerate() {
        let x = BARS_AT + 140 * place;
        write!(body, r#"<rect x="{x}" y="10" width="10" height="10" fill="{colour}"/>"#)?;
        writeln!(body, r#"<text x="{}" y="19">{}</text>"#, x + 15, escape(headings[column]))?;
    }
    for row in rows {
        let bars = Vec::from_iter(
            series.iter().zip(COLOURS).filter_map(|(&at, colour)| Some((figure(row[at])?, colour))),
        );
        let longest = bars.iter().map(|((_, value), _)| *value).fold(0.0, f64::max);
        if bars.len() < 2 || longest == 0.0 {
            continue;
        }
        let label = escape(row[..series[0]].join(": ").trim_start_matches(": "));
        let middle = y + bars.len() * BAR_PITCH / 2 + 3;
        writeln!(body, r#"<text x="{}" y="{middle}" text-anchor="end">{label}</text>"#, BARS_AT - 8)?;
        if row.contains(&"**no**") {
            writeln!(
                body,
                r##"<text x="{}" y="{middle}" text-anchor="end" fill="#b3261e">target missed</text>"##,
                WIDTH - 8
            )?;
        }
        for ((text, value), colour) in bars {
            let length = (LONGEST_BAR * value / longest).round().max(1.0) as usize;
            write!(body, r#"<rect x="{BARS_AT}" y="{y}" width="{length}" height="10" fill="{colour}"/>"#)?;
            writeln!(
                body,
                r#"<text x="{}" y="{}" font-size="10">{text}</text>"#,
                BARS_AT + length + 4,
                y + 9
            )?;
            y += BAR_PITCH;
        }
        y += 9;
    }
    Ok(format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {WIDTH} {y}\" width=\"{WIDTH}\" font-family=\"sans-serif\" \
         font-size=\"12\" fill=\"#1f2328\">\n<rect width=\"{WIDTH}\" height=\"{y}\" fill=\"white\"/>\n{body}</svg>\n"
    ))
}

fn escape(cell: &str) -> String {
    quick_xml::escape::escape(cell.replace('`', "")).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_charts_show_todays_tables() {
        let charts = charts().unwrap();
        assert_eq!(charts.len(), fs::read_dir(workspace::root().join("docs/charts")).unwrap().count());
        for (path, picture) in charts {
            assert!(fs::read_to_string(&path).unwrap() == picture, "run `cargo xtask charts` for {path:?}");
        }
    }
}
