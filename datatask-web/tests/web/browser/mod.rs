//! The pages, as a person uses them.

mod alerts;
mod catalog;
mod datasets;
mod driver;
mod history;
mod large;
mod logs;
mod overview;
mod parts;
mod people;
mod pools;
mod search;
mod story;
mod waiting;

use axum::Router;

use self::driver::{Browser, Screen};
use crate::fixture::Fixture;

/// Text that would run, or show an image, if a page took it for HTML.
const MARKUP: &str = "<script>window.ran=1</script><img src=x onerror=window.ran=1>";

/// Serves on a free port until the test ends, and gives the origin.
async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
    origin
}

/// Plays a story at desktop width, and then afresh on a phone.
async fn on_each_screen(story: impl AsyncFn(&Browser)) {
    let browser = Browser::start().await;
    for screen in [Screen::Desktop, Screen::Phone] {
        browser.resize(screen).await;
        story(&browser).await;
        browser.open("about:blank").await;
    }
    browser.finish().await;
}

/// Opens a page of the fixture's dashboard, which asks for no token.
async fn visit(browser: &Browser, fixture: &Fixture, path: &str) {
    let origin = serve(fixture.dashboard().into_router()).await;
    browser.open(&format!("{origin}{path}")).await;
}
