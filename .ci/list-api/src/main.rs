//! Prints the public items in a rustdoc JSON file, one a line.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let json = std::env::args().nth(1).ok_or("usage: list-api FILE")?;
    // Auto traits stay in: a type that stops being `Send` breaks its users.
    let api = public_api::Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .build()?;
    print!("{api}");
    Ok(())
}
