//! Who is giving the command.

/// The name under which a change made directly in the store is recorded.
pub fn local_user() -> String {
    let name = ["USER", "LOGNAME"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|user| !user.is_empty()));
    // A container often has no name for its user, only a number.
    let name = name.unwrap_or_else(|| rustix::process::getuid().as_raw().to_string());
    format!("local:{name}")
}
