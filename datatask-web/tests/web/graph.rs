use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::fixture::{Fixture, Reply, each};

async fn draw(steps: usize, parents: impl Fn(usize) -> Vec<usize>) -> Reply {
    let step = |index: usize| {
        let parents: BTreeSet<_> = parents(index)
            .iter()
            .map(|parent| format!("s{parent}"))
            .collect();
        json!({"name": format!("s{index}"), "namespacetask": "a/check", "dependance": parents})
    };
    let fixture = Fixture::new().await;
    fixture.write(
        "a/big",
        json!({"name": "big", "tasks": (0..steps).map(step).collect::<Value>()}),
    );
    fixture.client().get("/api/graph?target=a/big").await
}

/// Each step is inside the drawing and clear of the others; each edge runs rightwards from its
/// box to the next, and through none.
#[track_caller]
fn assert_tidy(drawing: &Value, steps: usize) {
    let number = |value: &Value| value.as_i64().unwrap();
    let boxes = drawing["boxes"].as_array().unwrap();
    let [width, height] = ["step-width", "step-height"].map(|key| number(&drawing[key]));
    let places = boxes
        .iter()
        .flat_map(|each| each["steps"].as_array().unwrap());
    let places: Vec<_> = places
        .map(|step| (number(&step["x"]), number(&step["y"])))
        .collect();
    assert_eq!(places.len(), steps);
    for (index, &(x, y)) in places.iter().enumerate() {
        assert!(x >= 0 && x + width <= number(&drawing["width"]));
        assert!(y >= 0 && y + height <= number(&drawing["height"]));
        assert!(
            places[..index]
                .iter()
                .all(|other| (other.0 - x).abs() > width || (other.1 - y).abs() > height)
        );
    }
    for edge in drawing["edges"].as_array().unwrap() {
        let [from, to] = ["from", "to"].map(|key| &boxes[number(&edge[key]) as usize]);
        let points: Vec<[i64; 2]> = serde_json::from_value(edge["points"].clone()).unwrap();
        assert_eq!(points[0][0], number(&from["x"]) + number(&from["width"]));
        assert_eq!(points.last().unwrap()[0], number(&to["x"]));
        for pair in points.windows(2) {
            let [[left, level], [right, _]] = [pair[0], pair[1]];
            let crosses = |&(x, y): &(i64, i64)| {
                left < x + width && right > x && (y..y + height).contains(&level)
            };
            assert!(left < right && !places.iter().any(crosses), "{edge}");
        }
    }
}

#[tokio::test]
async fn steps_and_edges_keep_clear_of_each_other() {
    for (steps, seed) in [(1, 1), (12, 7), (30, 11), (90, 13)] {
        let parents = |step: usize| {
            [seed, 31]
                .iter()
                .filter_map(|factor| (step * step * factor / 7).checked_rem(step))
                .collect()
        };
        assert_tidy(&draw(steps, parents).await.json(), steps);
    }
}

#[tokio::test]
async fn a_wide_fan_out_is_a_grid_rather_than_a_column() {
    let parents = |step| match step {
        0 => vec![],
        499 => (1..499).collect(),
        _ => vec![0],
    };
    let drawing = draw(500, parents).await.json();
    assert_tidy(&drawing, 500);
    assert_eq!(drawing["edges"].as_array().unwrap().len(), 2);
    assert!(drawing["height"].as_i64() < drawing["width"].as_i64());
}

#[tokio::test]
async fn past_its_limits_a_graph_is_refused() {
    draw(2001, |_| vec![])
        .await
        .assert_error(422, "graph-too-large", "2,000");
    let long_edges = |step: usize| step.checked_sub(1).map_or(vec![], |last| vec![0, last]);
    draw(200, long_edges)
        .await
        .assert_error(422, "graph-too-large", "longer");
}

/// A layout whose time is not near linear takes minutes for some of these.
#[tokio::test]
async fn the_largest_graphs_allowed_are_drawn() {
    let chain = |step: usize| step.checked_sub(1).into_iter().collect();
    assert_tidy(&draw(2000, chain).await.json(), 2000);

    for (layer, dependencies) in [(1000, 4), (70, 70)] {
        let parents = |step: usize| {
            let mut random = fastrand::Rng::with_seed(step as u64);
            let count = if step < layer { 0 } else { dependencies };
            (0..count).map(|_| random.usize(..layer)).collect()
        };
        assert_tidy(&draw(2 * layer, parents).await.json(), 2 * layer);
    }
}

#[tokio::test]
async fn random_graphs_are_tidy() {
    for seed in 0..15 {
        let steps = 2 + 4 * seed as usize;
        let parents = |step: usize| {
            let mut random = fastrand::Rng::with_seed(seed << 16 | step as u64);
            let count = random.usize(..4).min(step);
            (0..count).map(|_| random.usize(..step)).collect()
        };
        assert_tidy(&draw(steps, parents).await.json(), steps);
    }
}

#[tokio::test]
async fn a_chain_is_straight_and_a_tree_has_no_crossing() {
    let edges = |drawing: Value| -> Vec<Vec<[i64; 2]>> {
        serde_json::from_value(each(&drawing["edges"], "points")).unwrap()
    };
    let chain = edges(
        draw(9, |step| step.checked_sub(1).into_iter().collect())
            .await
            .json(),
    );
    let levels: BTreeSet<_> = chain.iter().flatten().map(|point| point[1]).collect();
    assert_eq!(levels.len(), 1);

    let parent = |step: usize| {
        if step == 0 {
            vec![]
        } else {
            vec![fastrand::Rng::with_seed(step as u64).usize(..step)]
        }
    };
    let tree = edges(draw(60, parent).await.json());
    for one in &tree {
        for other in &tree {
            let starts_above = one[0][0] == other[0][0] && one[0][1] < other[0][1];
            assert!(
                !starts_above || one[1][1] < other[1][1],
                "{one:?} crosses {other:?}"
            );
        }
    }
}
