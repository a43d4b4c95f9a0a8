//! Aligned columns.

use console::{Style, measure_text_width, style};

use super::text::{printable, state_color};

/// A longer cell pushes its own row out of line, rather than widening every row.
const WIDEST_COLUMN: usize = 60;

/// Lays out `rows` under `headings`, leaving out the columns that are empty in every row.
/// A column headed `STATE` is coloured.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let printed = |row: [String; N]| row.map(|cell| printable(&cell).into_owned());
    let rows: Vec<_> = rows.into_iter().map(printed).collect();
    if rows.is_empty() {
        return String::new();
    }
    let columns: Vec<(usize, usize)> = (0..N)
        .filter_map(|column| {
            let widths = rows.iter().map(|row| measure_text_width(&row[column]));
            let width = widths.max().filter(|width| *width > 0)?;
            Some((column, width.clamp(headings[column].len(), WIDEST_COLUMN)))
        })
        .collect();
    let line = |row: &[String; N], paint: &dyn Fn(usize) -> Style| {
        let mut line = String::new();
        for &(column, width) in &columns {
            let padding = width.saturating_sub(measure_text_width(&row[column])) + 2;
            line += &format!("{}{:padding$}", paint(column).apply_to(&row[column]), "");
        }
        line.trim_end().to_owned()
    };
    let mut text = format!(
        "{}\n",
        style(line(&headings.map(str::to_owned), &|_| Style::new())).bold()
    );
    for row in &rows {
        text += &line(row, &|column| match headings[column] {
            "STATE" => Style::new().fg(state_color(&row[column])),
            _ => Style::new(),
        });
        text.push('\n');
    }
    text
}
