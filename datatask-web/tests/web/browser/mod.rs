//! The pages, as a person uses them.

mod driver;
mod large;
mod story;
mod waiting;

use axum::Router;

/// Serves on a free port until the test ends, and gives the origin.
async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    origin
}
