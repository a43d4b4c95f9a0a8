//! What the first page shows.

use axum::extract::State;
use axum::response::Response;

use crate::dashboard::App;
use crate::error::Result;
use crate::guard::Caller;
use crate::overview::Overview;
use crate::reads::Document;

pub(super) async fn show(State(app): State<App>, caller: Caller) -> Result<Response> {
    let read = async move {
        let overview = Overview::read(&app.engine, &app.approvals, &caller).await?;
        Document::new(overview.size(), || overview).await
    };
    app.surveys.respond("overview", read).await
}
